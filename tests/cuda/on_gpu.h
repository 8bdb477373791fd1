#pragma once

#include <string>

#include "support/gpu.h"
#include "support/support.h"

namespace frit::test {

/// A test whose default device is the first GPU, real or simulated.
class OnGpu : public testing::Test {
 protected:
  void SetUp() override {
    if (simulator != nullptr) {
      simulator->edit_source = [this](const std::string& source) { launched_source += source; };
    }
  }

  void TearDown() override {
    if (simulator != nullptr) {
      simulator->edit_source = nullptr;
      simulator->microseconds_of = nullptr;
      simulator->forgives_faults = false;
      simulator->refusal = simulator::Controls::Refusal::None;
    }
  }

  /// Null on a real GPU.
  simulator::Controls* simulator = simulator_controls();
  /// Of all the kernels that the simulator has been given during the test.
  std::string launched_source;

 private:
  ScopedSettings settings_{{.device = Device::cuda()}};
};

}  // namespace frit::test
