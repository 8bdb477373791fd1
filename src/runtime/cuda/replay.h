/// A program that runs again is launched as CUDA graphs, in which only the launches whose
/// addresses, scalars or sizes have changed are set anew.
#pragma once

#include <map>
#include <memory>
#include <mutex>
#include <span>

#include "runtime/cuda/product.h"

namespace frit::runtime::cuda {

/// One launch of a kernel or of the library, with all that it is given.
struct Step {
  abi::Handle function = nullptr;
  std::shared_ptr<ProductPlan> plan = nullptr;
  unsigned blocks = 0;
  unsigned threads = 0;
  unsigned shared_bytes = 0;
  /// A kernel's scratch in the arena, or the library's workspace.
  abi::Address scratch = 0;
  int64_t scratch_bytes = 0;
  std::span<abi::Address> words = {};

  void queue(abi::Handle stream);
};

/// The graphs of one program, for each stream. Threads may share it.
class Replays {
 public:
  /// The library's kernels join a graph only by a capture, during which another thread's wait for
  /// the device would fail. So unless it `reduces_overhead`, its calls lie between graphs.
  explicit Replays(bool reduces_overhead);
  Replays(const Replays&) = delete;
  Replays& operator=(const Replays&) = delete;
  ~Replays();

  bool reduces_overhead() const { return reduces_overhead_; }
  /// `first` is the place of the first step in the program. The context is current.
  void queue(const Context& context, size_t first, std::span<Step> steps, abi::Handle stream);

 private:
  class Graph;

  bool reduces_overhead_;
  std::mutex queueing_;
  std::map<std::pair<abi::Handle, size_t>, std::unique_ptr<Graph>> graphs_;
};

}  // namespace frit::runtime::cuda
