/// Sorting is stable, in both directions. NaN is the largest value, and the two zeros are equal.
#pragma once

#include <optional>
#include "frit/tree.h"

#include "frit/operand.h"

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
/// Elements that an op picked, and the int64 positions that they had.
using WithIndices = TopK;

/// The k largest or smallest elements along an axis, the most extreme first.
TopK topk(const Tensor& x, const Dim& k, int axis = -1, bool largest = true);

/// The k-th smallest element along an axis, counting from 1.
WithIndices kthvalue(const Tensor& x, const Dim& k, int axis = -1, bool keepdims = false);
/// The middle element, or the lower of the two. It is NaN if any is, which `nanmedian` leaves out.
WithIndices median(const Tensor& x, int axis, bool keepdims = false);
WithIndices nanmedian(const Tensor& x, int axis, bool keepdims = false);
/// The same over all elements.
Tensor median(const Tensor& x);
Tensor nanmedian(const Tensor& x);

/// The int64 position at which each value would go into the ascending last axis of `sorted`: before
/// its equals, or with `right` after them. Unless `sorted` is a vector, the values have its leading
/// axes. `sorter` is the `argsort` of a sequence that is not in order.
Tensor searchsorted(const Tensor& sorted, const Operand& values, bool right = false,
                    const std::optional<Tensor>& sorter = {});
/// The same for a vector of boundaries.
Tensor bucketize(const Operand& values, const Tensor& boundaries, bool right = false);

}  // namespace frit
#pragma GCC visibility pop
