/// Sorting is stable, in both directions. NaN is the largest value, and the two zeros are equal.
#pragma once

#include "frit/tensor.h"
#include "frit/tree.h"

#pragma GCC visibility push(default)
namespace frit {

Tensor sort(const Tensor& x, int axis = -1, bool descending = false);
/// The int64 positions that would sort x.
Tensor argsort(const Tensor& x, int axis = -1, bool descending = false);

struct TopK {
  Tensor values;
  Tensor indices;
};
FRIT_STRUCT(TopK, values, indices);

/// The k largest or smallest elements along an axis, the most extreme first.
TopK topk(const Tensor& x, const Dim& k, int axis = -1, bool largest = true);

}  // namespace frit
#pragma GCC visibility pop
