/// Runs a case that was generated for the CPU on a GPU.
#pragma once

#include <map>

#include "fuzz/graphs/case.h"

namespace frit::test {

/// The same case with its graph on the default device. The values of its inputs stay in the host's
/// memory. A GPU's small machine is the last GPU, which in the simulator is tiny.
Case on_default_device(const Case& test);

/// What a program on a device is given in place of the host's arrays.
class DeviceMemory {
 public:
  explicit DeviceMemory(Device device) : device_(device) {}

  /// On the CPU the array's own address. On a GPU that of a copy, which is made once.
  void* address_of(const graph::Node& array);
  /// Brings back what a program wrote.
  void fetch(const graph::Node& array) const;

 private:
  Device device_;
  std::map<const std::byte*, graph::NodeRef> copies_;
};

}  // namespace frit::test
