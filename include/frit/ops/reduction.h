/// Reductions and scans. A reduction runs over all axes unless given some, and drops them unless
/// `keepdims` leaves each with one element. 16-bit floats accumulate in float32.
#pragma once

#include "frit/axes.h"
#include "frit/ops/sort.h"
#include "frit/tensor.h"

#pragma GCC visibility push(default)
namespace frit {

/// Bool and integers give int64.
Tensor sum(const Tensor& x, const Axes& axes = {}, bool keepdims = false);
Tensor prod(const Tensor& x, const Axes& axes = {}, bool keepdims = false);

/// The values alone. NaN wins, and an empty axis throws.
Tensor max(const Tensor& x, const Axes& axes = {}, bool keepdims = false);
Tensor min(const Tensor& x, const Axes& axes = {}, bool keepdims = false);
inline Tensor amax(const Tensor& x, const Axes& axes = {}, bool keepdims = false) {
  return max(x, axes, keepdims);
}
inline Tensor amin(const Tensor& x, const Axes& axes = {}, bool keepdims = false) {
  return min(x, axes, keepdims);
}
/// The int64 position of the first extreme. Over several axes it counts in row-major order.
Tensor argmax(const Tensor& x, const Axes& axes = {}, bool keepdims = false);
Tensor argmin(const Tensor& x, const Axes& axes = {}, bool keepdims = false);

/// Any value but zero counts as true.
Tensor any(const Tensor& x, const Axes& axes = {}, bool keepdims = false);
Tensor all(const Tensor& x, const Axes& axes = {}, bool keepdims = false);
Tensor count_nonzero(const Tensor& x, const Axes& axes = {}, bool keepdims = false);

// These give float32 for bool and integers.

Tensor mean(const Tensor& x, const Axes& axes = {}, bool keepdims = false);
/// Divides by the count less `correction`. The default is PyTorch's; NumPy's is 0.
Tensor var(const Tensor& x, const Axes& axes = {}, bool keepdims = false, double correction = 1);
Tensor stddev(const Tensor& x, const Axes& axes = {}, bool keepdims = false, double correction = 1);
/// log(sum(exp(x))), without overflow.
Tensor logsumexp(const Tensor& x, const Axes& axes = {}, bool keepdims = false);
/// The Euclidean norm.
Tensor norm(const Tensor& x, const Axes& axes = {}, bool keepdims = false);
/// The p-norm. An infinite p gives the extreme magnitude, and 0 counts what is not zero.
Tensor vector_norm(const Tensor& x, double p = 2, const Axes& axes = {}, bool keepdims = false);

/// Inclusive running results. For the first two, bool and integers give int64.
Tensor cumsum(const Tensor& x, int axis);
Tensor cumprod(const Tensor& x, int axis);
Tensor cummax(const Tensor& x, int axis);
Tensor cummin(const Tensor& x, int axis);
/// The position is that of the latest element to reach the extreme.
WithIndices cummax_with_indices(const Tensor& x, int axis);
WithIndices cummin_with_indices(const Tensor& x, int axis);
/// log(cumsum(exp(x))), without overflow or underflow.
Tensor logcumsumexp(const Tensor& x, int axis);

}  // namespace frit
#pragma GCC visibility pop
