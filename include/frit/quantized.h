/// Weights in blocks of a few bits, in the formats of GGUF files, and the layers that take them.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <utility>

#include "frit/mesh.h"
#include "frit/tensor.h"
#include "frit/tree.h"

#pragma GCC visibility push(default)
namespace frit {

/// A tensor whose last axis is stored as blocks of integers with scales. Or else a plain tensor, so
/// that one model serves both. It is a tree, so `compile` takes it as an argument.
class Quantized {
 public:
  Quantized() = default;
  explicit Quantized(Tensor plain) : stored_(std::move(plain)) {}
  /// `stored` is uint8, with whole blocks along its last axis. The format is "Q4_0", "Q4_1",
  /// "Q5_0", "Q5_1", "Q8_0", "Q4_K", "Q5_K" or "Q6_K". Without one, `stored` is the plain tensor.
  Quantized(Tensor stored, std::string_view format);

  /// Rows can be selected, joined or reordered here, and given the same format again.
  const Tensor& stored() const { return stored_; }
  /// Empty for a plain tensor.
  std::string_view format() const { return format_; }
  Shape shape() const;
  /// A lazy float32 expression, or the plain tensor. A product never stores it, but it is stored
  /// like any other value if you keep a handle on it.
  Tensor decode() const;

 private:
  Tensor stored_;
  std::string format_;
  friend FRIT_STRUCT(Quantized, stored_, format_);
};

/// As accurate as the product with the decoded weights, which it is.
Tensor linear(const Tensor& x, const Quantized& weight, const std::optional<Tensor>& bias = {});
/// First rounds each 32 neighbours of x to 8-bit integers with one scale, as llama.cpp does, which
/// is several times as fast. An element then errs by up to 1/254 of the largest of its 32, or by
/// 6e-39 if that is more. One that is not finite makes its row NaN. The result is float32. A plain
/// weight gets `linear`.
Tensor linear_int8(const Tensor& x, const Quantized& weight,
                   const std::optional<Tensor>& bias = {});
/// Splits it as a tensor of its `shape` would be, and never within a block.
Quantized shard(const Quantized& weight, const Mesh& mesh, int axis, int64_t multiple = 1);
/// Decodes only the rows that it takes.
Tensor embedding(const Tensor& indices, const Quantized& weight);

}  // namespace frit
#pragma GCC visibility pop
