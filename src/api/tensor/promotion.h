/// PyTorch's rules for the dtype in which operands meet. There are three ranks: tensors with axes,
/// 0-d tensors, and C++ numbers. A lower rank counts only if its category is higher.
///
///   int8 [3]    + int64 []  -> int8
///   int8 [3]    + 2.5       -> float32
///   float16 [3] + 2.5       -> float16
#pragma once

#include <initializer_list>
#include <string_view>

#include "frit/operand.h"
#include "graph/ir/node.h"

namespace frit::api {

/// 0 for bool, 1 for integers and 2 for floats.
inline int category_of(DType dtype) { return is_floating(dtype) ? 2 : is_integer(dtype) ? 1 : 0; }
/// Bool, int64 or float32.
DType default_type(const Scalar& value);
/// The result of a math function: float32 for bool and integers.
inline DType floating_type(DType dtype) { return is_floating(dtype) ? dtype : DType::Float32; }

/// The dtype in which the operands of `op` meet. Throws unless their shapes broadcast together.
DType result_type(std::string_view op, std::initializer_list<Operand> operands);

/// Whether the dtype is sure to hold the value without wrapping. A float dtype holds anything.
bool fits(const Scalar& value, DType dtype);
/// A value to be stored as it is, such as a fill. A tensor is converted, and a number must fit.
graph::NodeRef fill_value(std::string_view op, const Operand& value, DType dtype);

/// The operand converted to `dtype`. A number becomes a constant.
graph::NodeRef node_as(const Operand& operand, DType dtype);
/// The operand in the dtype in which a composite with a result of `dtype` works: float32 for the
/// 16-bit floats. A number is not rounded to 16 bits on the way.
Tensor widen(const Operand& operand, DType dtype);

/// Applies a formula to x in float32 or wider, and rounds its result once.
template <typename Formula>
Tensor floating(const Tensor& x, const Formula& formula) {
  const DType dtype = floating_type(x.dtype());
  return formula(widen(x, dtype)).to(dtype);
}

}  // namespace frit::api
