/// Ops for which the size of the result depends on the data. Each evaluates that size at once,
/// which `compile` cannot trace. Given a `count`, it stays lazy instead, and cuts or fills its
/// result.
#pragma once

#include <optional>

#include "frit/tensor.h"
#include "frit/tree.h"

#pragma GCC visibility push(default)
namespace frit {

/// The int64 positions of the elements that are not zero, in row-major order: [count, x.ndim()].
Tensor nonzero(const Tensor& x);
/// Rows that are left over hold `fill_value`.
Tensor nonzero_static(const Tensor& x, const Dim& count, const Dim& fill_value = -1);

/// The vector of the elements where the mask is true. The two broadcast. It fills with zeros.
Tensor masked_select(const Tensor& x, const Tensor& mask, const std::optional<Dim>& count = {});

struct Unique {
  Tensor values;
  /// For each element of the input, its int64 position among the values.
  Tensor inverse;
  Tensor counts;
};
FRIT_STRUCT(Unique, values, inverse, counts);
/// The distinct elements, in ascending order. No NaN equals another. It fills with zeros.
Unique unique(const Tensor& x, const std::optional<Dim>& count = {});
/// The same for runs of equal neighbours, in row-major order.
Unique unique_consecutive(const Tensor& x, const std::optional<Dim>& count = {});

/// How often each of 0, 1, ... occurs in a vector of integers, or the sum of its weights: float32
/// for float32 weights, and otherwise float64. A negative number raises.
Tensor bincount(const Tensor& x, const std::optional<Tensor>& weights = {},
                const Dim& minlength = 0, const std::optional<Dim>& count = {});

}  // namespace frit
#pragma GCC visibility pop
