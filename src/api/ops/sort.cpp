#include "frit/ops/sort.h"

#include <bit>
#include <limits>

#include "api/nn/layer.h"
#include "api/ops/primitive.h"
#include "api/transforms/gradient.h"
#include "frit/ops/creation.h"
#include "frit/ops/elementwise.h"
#include "frit/ops/indexing.h"
#include "frit/ops/reduction.h"

namespace frit {
namespace {

/// The first `count` elements in sorted order, or all of them, and where they came from.
TopK ordered(std::string_view op, const Tensor& x, int axis, bool descending,
             const std::optional<Dim>& count = {}) {
  if (api::is_implied_axis(axis, x.shape()) && count.value_or(1) == 1) {
    return {x, zeros_like(x, DType::Int64)};
  }
  axis = graph::normalize_axis(op, axis, x.shape());
  const Dim extent = x.size(axis);
  if (count && (api::surely_less(*count, 0) || api::surely_less(extent, *count))) {
    fail("{}: cannot take {} elements from axis {} of {}: k is from 0 to {}", op, *count, axis,
         x.shape(), extent);
  }
  const Tensor indices =
      api::wrap(graph::sort(api::node_of(x), axis, descending, count.value_or(extent)));
  return {gather(x, axis, indices), indices};
}

/// The element whose position `pick(rows, axis)` gives for each row.
template <typename Pick>
WithIndices picked(std::string_view op, const Tensor& x, int axis, bool keepdims,
                   const Pick& pick) {
  Tensor rows = api::is_implied_axis(axis, x.shape()) ? flatten(x) : x;
  axis = graph::normalize_axis(op, axis, rows.shape());
  rows = api::provided_at_most(rows, 1, rows.size(axis),
                               "{}: axis {} of {} is empty, so it has no element to pick", op, axis,
                               x.shape());
  const Tensor indices = pick(rows, axis);
  const Tensor values = take_along_axis(rows, indices, axis);
  if (keepdims && x.ndim() != 0) {
    return {values, indices};
  }
  return {squeeze(values, axis), squeeze(indices, axis)};
}

/// The position of the k-th smallest. A sort spares the ranks that nothing reads.
Tensor kth(const Tensor& rows, int axis, const Dim& k) {
  return narrow(topk(rows, k, axis, false).indices, axis, k - 1, 1);
}

Tensor of_all(WithIndices (*along)(const Tensor&, int, bool), const Tensor& x) {
  if (x.numel() == 0 && is_floating(x.dtype())) {
    return full({}, std::numeric_limits<double>::quiet_NaN(), x.dtype(), x.device());
  }
  // As in PyTorch, the elements that equal it share its gradient.
  return api::with_gradient(along(flatten(x), 0, false).values, x,
                            [](const Tensor& g, const Tensor& all, const Tensor& middle) {
                              const Tensor ties = (all == middle) | (isnan(all) & isnan(middle));
                              return where(ties, g / sum(ties), 0);
                            });
}

/// Takes PyTorch's steps, so that NaN and sequences out of order give its answers too.
Tensor bisect(std::string_view op, const Tensor& sorted, const Operand& values, bool right) {
  const Shape shape = values.is_tensor() ? values.tensor().shape() : Shape();
  const auto leading = [](const Shape& all) { return Shape(all.begin(), all.end() - 1); };
  if (sorted.ndim() != 1 && (sorted.ndim() == 0 || sorted.ndim() != shape.rank() ||
                             !api::can_pair_all(leading(sorted.shape()), leading(shape)))) {
    fail("{}: the sequence {} must be a vector, or differ from the values {} only in the last size",
         op, sorted.shape(), shape);
  }
  const Dim length = sorted.size(-1);
  // With an axis, a probe takes the sequence's part in promotion against a 0-d value.
  const Shape sizes = shape.empty() ? Shape{1} : shape;
  if (!length.is_constant()) {
    fail("{}: the length {} of the sequence cannot be symbolic: pad it to a number", op, length);
  }
  const DType counter = length <= INT32_MAX / 2 ? DType::Int32 : DType::Int64;
  Tensor low = zeros(sizes, counter);
  Tensor high = full(sizes, length, counter);
  for (auto steps = std::bit_width(static_cast<uint64_t>(length.value())); steps > 0; --steps) {
    const Tensor middle = (low + high) >> 1;
    const Tensor inside = clamp(middle, 0, length - 1);
    const Tensor probe = sorted.ndim() == 1 ? take(sorted, inside, 0) : gather(sorted, -1, inside);
    const Tensor goes_down = (right ? probe > values : probe >= values) | (low == high);
    low = where(goes_down, low, middle + 1);
    high = where(goes_down, middle, high);
  }
  return reshape(low, shape).to(DType::Int64);
}

}  // namespace

Tensor sort(const Tensor& x, int axis, bool descending) {
  return ordered("sort", x, axis, descending).values;
}

Tensor argsort(const Tensor& x, int axis, bool descending) {
  return ordered("argsort", x, axis, descending).indices;
}

TopK topk(const Tensor& x, const Dim& k, int axis, bool largest) {
  return ordered("topk", x, axis, largest, k);
}

WithIndices kthvalue(const Tensor& x, const Dim& k, int axis, bool keepdims) {
  return picked("kthvalue", x, axis, keepdims, [&](const Tensor& rows, int along) {
    const Dim length = rows.size(along);
    return kth(api::provided_at_most(rows, 1, min(k, length + 1 - k),
                                     "kthvalue: k is from 1 to {}, not {}", length, k),
               along, k);
  });
}

WithIndices median(const Tensor& x, int axis, bool keepdims) {
  return picked("median", x, axis, keepdims, [](const Tensor& rows, int along) {
    const Tensor missing = isnan(rows);
    return where(any(missing, along, true), argmax(missing, along, true),
                 kth(rows, along, (rows.size(along) + 1) / 2));
  });
}

WithIndices nanmedian(const Tensor& x, int axis, bool keepdims) {
  return picked("nanmedian", x, axis, keepdims, [](const Tensor& rows, int along) {
    const Tensor lower = topk(rows, (rows.size(along) + 1) / 2, along, false).indices;
    return take_along_axis(lower, trunc_divide(sum(!isnan(rows), along, true) - 1, 2), along);
  });
}

Tensor median(const Tensor& x) { return of_all(median, x); }
Tensor nanmedian(const Tensor& x) { return of_all(nanmedian, x); }

Tensor searchsorted(const Tensor& sorted, const Operand& values, bool right,
                    const std::optional<Tensor>& sorter) {
  if (sorter) {
    api::require_shape("searchsorted", "sorter", *sorter, sorted.shape());
  }
  return bisect("searchsorted", sorter ? gather(sorted, -1, *sorter) : sorted, values, right);
}

Tensor bucketize(const Operand& values, const Tensor& boundaries, bool right) {
  api::require_shape("bucketize", "boundaries", boundaries, {boundaries.numel()});
  return bisect("bucketize", boundaries, values, right);
}

}  // namespace frit
