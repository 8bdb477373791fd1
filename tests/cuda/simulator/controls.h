#pragma once

#include <cstdint>
#include <functional>
#include <string>

namespace frit::simulator {

/// What a test may change and observe. The library exports one, as frit_simulator_controls.
struct Controls {
  /// The memory of each device.
  int64_t memory_bytes = int64_t{4} << 30;
  /// Sees the source at each launch, and may change it for that launch.
  std::function<void(std::string& source)> edit_source;
  /// Makes a kernel's fault fail one call only. On a GPU it fails every later call too.
  bool forgives_faults = false;
  /// A process reads this once for each device.
  bool has_pools = true;
  int newest_nvrtc_architecture = 121;
  /// Which call of cuBLASLt answers that it does not support a product.
  enum class Refusal : uint8_t { None, Heuristic, Multiply } refusal = Refusal::None;
  bool has_graphs = true;
  /// The simulated time of a kernel, by its source. A call of cuBLASLt takes one microsecond.
  std::function<double(const std::string& source)> microseconds_of;
  /// Counting slows the kernels down.
  bool counts_bank_conflicts = false;

  /// Allocated and not yet given to a call that frees, on all devices.
  int64_t allocated_bytes = 0;
  int64_t library_products = 0;
  /// Calls of the driver: each of a kernel alone, of a graph, of one that changes a graph's node,
  /// and of one that waits for a stream or a device.
  int64_t kernel_launches = 0;
  int64_t graph_launches = 0;
  int64_t updated_nodes = 0;
  int64_t waits = 0;
  /// The extra passes that accesses of shared memory have taken.
  int64_t bank_conflicts = 0;
};

}  // namespace frit::simulator
