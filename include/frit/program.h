#pragma once

#include <cstddef>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "frit/tensor.h"

#pragma GCC visibility push(default)
namespace frit {

/// A tensor that stands for an input of a `Program`. Reading it, or what is made from it, throws.
/// Its device says whose memory `run` is given, and is the CPU whatever the default device is.
Tensor placeholder(const Shape& shape, DType dtype = DType::Float32, Device device = {});

/// What a program computes, and how its buffers are laid out. Absent strides mean row-major.
struct ProgramSpec {
  struct Input {
    Tensor placeholder;
    std::optional<SymbolicStrides> strides = std::nullopt;
    /// A promise that every run is given the same values. On a CPU the first run then does the work
    /// that needs only such inputs, such as packing weights, and the program keeps the results.
    bool is_constant = false;
  };
  struct Output {
    Tensor value;
    std::optional<SymbolicStrides> strides = std::nullopt;
  };
  /// Overwrites an input's memory. Every output and store is computed from the inputs as they
  /// were before the run. Storing a `slice_update` of the same input writes only that region.
  struct Store {
    Tensor placeholder;
    Tensor value;
  };

  std::vector<Input> inputs = {};
  std::vector<Output> outputs = {};
  std::vector<Store> stores = {};
  /// Every `size_symbol` in the shapes and strides. One program serves all their values.
  std::vector<Dim> sizes = {};
  /// The constructor calls it, on its own thread, about twice a second while kernels compile. What
  /// it throws abandons the program. Kernels that are finished stay cached.
  std::function<void()> interrupt = {};
  /// Overrides `set_deterministic`.
  std::optional<bool> is_deterministic = std::nullopt;
  /// Overrides `set_num_threads`.
  std::optional<int> threads = std::nullopt;
  /// These override `set_tf32` and `set_reduce_overhead`.
  std::optional<bool> allows_tf32 = std::nullopt;
  std::optional<bool> reduces_overhead = std::nullopt;
  /// The `cudaStream_t` of the first run. If it is being captured, the constructor times no
  /// kernels.
  void* stream = nullptr;
};

/// Lends a program memory on its device, for the length of one run. A GPU's memory comes back while
/// the run's kernels are still queued, so only later work on the same stream may reuse it.
class Allocator {
 public:
  virtual ~Allocator() = default;
  /// Returns memory aligned to 64 bytes, or to 256 on a GPU, or throws.
  virtual void* allocate(size_t bytes) = 0;
  virtual void deallocate(void* memory, size_t bytes) noexcept = 0;
};

/// Lets the caller of a run allocate each output late and free each input early, as a backward pass
/// should. Both are called on the caller's thread, once for each buffer, and may throw.
class Lender {
 public:
  virtual ~Lender() = default;
  /// Returns the address of the output's first element, which a GPU needs aligned to 256 bytes. It
  /// may be memory that was taken back.
  virtual void* lend_output(size_t output) = 0;
  /// The run is done with the input. On a GPU, only later work on the same stream may reuse it.
  virtual void take_back_input(size_t input) = 0;
};

/// Lets a profiler see each kernel of a run. Both are called on the caller's thread: on a CPU
/// around the kernel, which then starts and joins its threads by itself, and on a GPU around
/// queueing it. A run that throws may leave a kernel without its end.
class Observer {
 public:
  virtual ~Observer() = default;
  /// `source` is the line of its costliest op that has a `Label`, or is empty.
  virtual void begin_kernel(std::string_view name, std::string_view source) = 0;
  virtual void end_kernel() = 0;
};

struct RunOptions {
  /// Null takes the arena from frit's own pool.
  Allocator* allocator = nullptr;
  /// The `cudaStream_t` on which a GPU's kernels are queued. Null is the default stream.
  void* stream = nullptr;
  /// A value for each of the spec's `sizes`. Values that do not suit the ops throw, and nothing
  /// runs.
  std::span<const int64_t> sizes = {};
  /// If there is one, `run` is given no outputs.
  Lender* lender = nullptr;
  Observer* observer = nullptr;
};

/// Compiled kernels over memory that the caller owns. It is immutable, so threads may share one.
class Program {
 public:
  explicit Program(const ProgramSpec& spec);

  /// Takes the address of the first element of each input and output, in the order of the spec.
  /// A scalar is a 0-d input. Inputs may overlap each other, though two that are stored to may
  /// share no element. An output may overlap nothing.
  ///
  /// On a GPU all are addresses of its memory, but for 0-d CPU inputs, which are read during the
  /// call. It returns once the kernels are queued, unless it has indices to check.
  /// If it reduces overhead, or its stream is being captured, it asserts on the GPU instead.
  void run(std::span<void* const> inputs, std::span<void* const> outputs,
           const RunOptions& options = {}) const;

  /// The one device of its inputs and outputs.
  Device device() const;
  int64_t arena_bytes() const;
  int64_t arena_bytes(std::span<const int64_t> sizes) const;
  /// Clusters, elisions, refused merges and the buffer plan.
  std::string explain() const;

 private:
  struct State;
  std::shared_ptr<const State> state_;
};

}  // namespace frit
#pragma GCC visibility pop
