/// What flows along an edge of an ONNX graph.
#pragma once

#include <optional>
#include <span>
#include <vector>

#include "frit/tensor.h"

namespace frit::api::onnx {

/// The most elements of a tensor that is followed as sizes.
inline constexpr int64_t kMostKnown = 64;

struct Value {
  Value() = default;
  Value(Tensor given) : tensor(std::move(given)) {}

  /// Undefined for a sequence, and for an operand that is left out.
  Tensor tensor;
  std::optional<std::vector<Tensor>> sequence;
  /// The elements of a few integers or bools that follow from constants and shapes alone.
  std::optional<Shape> known;
  /// The element of a constant that has only one.
  std::optional<double> number;
  /// For 4-bit integers, which `tensor` holds two to a byte.
  std::optional<Shape> unpacked_shape;

  /// It is `levels * scale`, where the levels are 8-bit integers less a zero point, in int32.
  struct Dequantized {
    Tensor levels;
    Tensor scale;
  };
  std::optional<Dequantized> dequantized;

  std::span<Tensor> tensors() {
    return sequence ? std::span(*sequence) : std::span(&tensor, tensor.defined() ? 1 : 0);
  }
};
using Values = std::vector<Value>;

Value known_value(const Shape& elements, const Shape& shape, DType dtype, Device device);

}  // namespace frit::api::onnx
