#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <source_location>
#include <span>
#include <string>

#include "frit/tensor.h"

#pragma GCC visibility push(default)
namespace frit {

/// Counters for the whole process.
struct Stats {
  int64_t kernels_compiled = 0;
  int64_t kernels_launched = 0;
  /// Time spent scheduling graphs and compiling kernels.
  double compile_seconds = 0;
  /// The arena of the program that ran last, and the least that any placement could have needed.
  int64_t arena_bytes = 0;
  int64_t arena_lower_bound = 0;
  /// The collectives that have run on meshes, and the bytes of their whole tensors.
  int64_t collectives = 0;
  int64_t collective_bytes = 0;
};

Stats stats();

/// For a front end: whether FRIT_DEBUG asks for `time`, and one call of an op that it has left to
/// its framework, which is then shown and counted among the kernels.
bool shows_times();
void show_fallback_time(const std::string& op, const std::string& source, double seconds);

/// How `eval` would compute the tensors: clusters, elisions, refused merges and the buffer plan.
/// Nothing is compiled or run.
std::string explain(std::span<const Tensor> tensors);
inline std::string explain(std::initializer_list<Tensor> tensors) {
  return explain(std::span<const Tensor>(tensors.begin(), tensors.size()));
}
template <std::same_as<Tensor>... Rest>
std::string explain(const Tensor& first, const Rest&... rest) {
  return explain({first, rest...});
}

/// These override FRIT_THREADS and FRIT_FUSE. A `Program` keeps the values that it was built with.
void set_num_threads(int threads);
int num_threads();
void set_fusion(bool enabled);
bool fusion_enabled();

/// Gives a GPU's float sums a fixed order, as a CPU's always have: scatters use no atomics, and no
/// kernels are chosen by timing. That is slower, and off at first. A `Program` keeps the value that
/// it was built with.
void set_deterministic(bool enabled);
bool is_deterministic();

/// Lets a GPU round the operands of float32 products to TF32, for its tensor cores.
void set_tf32(bool enabled);
/// Makes a GPU's programs replay as one CUDA graph each, and never wait for the GPU. An index out
/// of range is then an assertion on the GPU, which the process cannot use afterwards. Like TF32 it
/// is off at first, and a `Program` keeps the value that it was built with.
void set_reduce_overhead(bool enabled);

/// Calls `body(0)` to `body(count - 1)` once each, on any threads and in any order, and returns
/// when all have returned. `body` does not throw. If the function itself does, the calling thread
/// does the work that is left.
using ParallelFor = std::function<void(int count, const std::function<void(int)>& body)>;

/// Runs kernels on a host program's own threads. An empty function goes back to TBB.
void set_parallel_for(ParallelFor parallel_for);

/// Gives back to the system the memory that is kept for later tensors and arenas, and the kernels
/// that no `Program` or compiled function holds. `eval` then has to load or compile those again.
void release_cached_memory();

/// Names the ops that this thread builds while it lives, in kernel names, dumps and errors.
/// Nested labels are joined with a dot.
class Label {
 public:
  explicit Label(const std::string& text,
                 std::source_location location = std::source_location::current());
  /// For a front end, whose users' lines are not C++: `source` reads like "model.py:12".
  Label(const std::string& text, std::string source);
  Label(const Label&) = delete;
  Label& operator=(const Label&) = delete;
  ~Label();

 private:
  std::shared_ptr<const void> scope_;
};

}  // namespace frit
#pragma GCC visibility pop
