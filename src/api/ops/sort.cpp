#include "frit/ops/sort.h"

#include "api/ops/primitive.h"
#include "frit/ops/creation.h"
#include "frit/ops/indexing.h"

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

}  // namespace frit
