#pragma once

#include <cstddef>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "frit/tensor.h"

namespace FRIT_API frit {

/// A tensor that stands for an input of a `Program`. Reading it, or what is made from it, throws.
Tensor placeholder(const Shape& shape, DType dtype = DType::Float32, Device device = {});

/// What a program computes, and how its buffers are laid out. Absent strides mean row-major.
struct ProgramSpec {
  struct Input {
    Tensor placeholder;
    std::optional<Strides> strides = std::nullopt;
  };
  struct Output {
    Tensor value;
    std::optional<Strides> strides = std::nullopt;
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
};

/// Lends a program the memory for its arena, for the length of one run.
class Allocator {
 public:
  virtual ~Allocator() = default;
  /// Returns memory aligned to 64 bytes, or throws.
  virtual void* allocate(size_t bytes) = 0;
  virtual void deallocate(void* memory, size_t bytes) noexcept = 0;
};

struct RunOptions {
  /// Null takes the arena from frit's own pool.
  Allocator* allocator = nullptr;
};

/// Compiled kernels over memory that the caller owns. It is immutable, so threads may share one.
class Program {
 public:
  explicit Program(const ProgramSpec& spec);

  /// Takes the address of the first element of each input and output, in the order of the spec.
  /// A scalar is a 0-d input. Inputs may overlap each other, though two that are stored to may
  /// share no element. An output may overlap nothing.
  void run(std::span<void* const> inputs, std::span<void* const> outputs,
           const RunOptions& options = {}) const;

  int64_t arena_bytes() const;
  /// Clusters, elisions, refused merges and the buffer plan.
  std::string explain() const;

 private:
  struct State;
  std::shared_ptr<const State> state_;
};

}  // namespace frit
