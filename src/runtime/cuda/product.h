/// Matrix products through cuBLASLt.
///
/// Its matrices are column-major, so it sees each of frit's transposed, and is asked for
/// result' = right' * left'. Its bias runs down a column, which is along a row of the result.
#pragma once

#include <memory>
#include <mutex>
#include <optional>
#include <span>

#include "runtime/compile/program.h"
#include "runtime/cuda/context.h"
#include "schedule/ir/matrix_product.h"

namespace frit::runtime::cuda {

/// The descriptors and the algorithm of one product, or generated kernels if the library refuses
/// it. Threads may share it.
class ProductPlan {
 public:
  /// The addresses of left, right, result and perhaps bias.
  using Arguments = std::span<const abi::Address>;

  /// From a bounded cache. Only the alignment of the arguments counts, and the context is current.
  /// It throws if the library is missing.
  static std::shared_ptr<ProductPlan> find(const Context& context,
                                           const schedule::MatrixProduct& product,
                                           Arguments arguments);

  ProductPlan(const Context& context, const schedule::MatrixProduct& product, Arguments arguments);

  int64_t workspace_bytes() const { return static_cast<int64_t>(choice_.workspace_bytes); }
  bool is_generated();
  void launch(Arguments arguments, abi::Address workspace, abi::Handle stream);

 private:
  using Descriptor = std::shared_ptr<void>;

  void describe_to_library(const schedule::MatrixProduct& product, Arguments arguments);
  void choose_algorithm(const schedule::MatrixProduct& product, Arguments arguments);
  abi::Status multiply(Arguments arguments, abi::Address workspace, abi::Handle stream);
  void generate(std::string_view reason);

  schedule::MatrixProduct product_;
  Device device_;
  abi::Handle library_;
  Descriptor operation_;
  Descriptor left_;
  Descriptor right_;
  Descriptor result_;
  abi::HeuristicResult choice_;
  std::optional<Program> generated_;
  /// Guards that, and the address of the bias, which is part of `operation_`.
  std::mutex launching_;
};

/// Whether the library is there, and starts.
bool has_library(const Context& context);

/// Such as "float32 [1, 64, 32] * [1, 32, 16] + bias, gelu to float32", and then the strides.
std::string describe(const schedule::MatrixProduct& product);

}  // namespace frit::runtime::cuda
