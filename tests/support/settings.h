/// The runtime's counters and settings, as tests use them.
#pragma once

#include <cstdint>
#include <functional>
#include <optional>

#include "frit/runtime.h"

namespace frit::test {

inline int64_t kernels_launched_by(const std::function<void()>& work) {
  const int64_t before = stats().kernels_launched;
  work();
  return stats().kernels_launched - before;
}

/// Kernels are cached for the whole process, so one that another test compiled does not count.
inline int64_t kernels_compiled_by(const std::function<void()>& work) {
  const int64_t before = stats().kernels_compiled;
  work();
  return stats().kernels_compiled - before;
}

struct Settings {
  std::optional<bool> fusion = std::nullopt;
  std::optional<int> threads = std::nullopt;
  std::optional<Device> device = std::nullopt;
};

/// Changes settings until the end of a scope: `const ScopedSettings unfused({.fusion = false});`
class ScopedSettings {
 public:
  explicit ScopedSettings(const Settings& settings) {
    set_fusion(settings.fusion.value_or(fusion_));
    set_num_threads(settings.threads.value_or(threads_));
    set_default_device(settings.device.value_or(device_));
  }
  ScopedSettings(const ScopedSettings&) = delete;
  ScopedSettings& operator=(const ScopedSettings&) = delete;
  ~ScopedSettings() {
    set_fusion(fusion_);
    set_num_threads(threads_);
    set_default_device(device_);
  }

 private:
  bool fusion_ = fusion_enabled();
  int threads_ = num_threads();
  Device device_ = default_device();
};

}  // namespace frit::test
