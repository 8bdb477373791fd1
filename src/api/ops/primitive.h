/// Short ways from tensors to single primitives, which the core ops share.
#pragma once

#include <string_view>
#include <utility>
#include <vector>

#include "api/tensor/handle.h"
#include "api/tensor/sizes.h"
#include "frit/axes.h"
#include "graph/ir/build.h"
#include "graph/ir/fail.h"
#include "graph/ir/shape.h"

namespace frit::api {

/// An elementwise primitive. The operands are moved into place, where a braced list would copy them
/// at the price of two atomic operations each.
template <std::same_as<graph::NodeRef>... Nodes>
Tensor apply(std::string_view op, graph::Op primitive, Nodes... nodes) {
  std::vector<graph::NodeRef> operands;
  operands.reserve(sizeof...(nodes));
  (operands.push_back(std::move(nodes)), ...);
  if (const DType dtype = operands.back()->dtype; !graph::accepts(primitive, dtype)) {
    fail("{}: is not defined for {}: convert the operands with to(dtype)", op, dtype);
  }
  return wrap(graph::elementwise(primitive, std::move(operands)));
}

/// `count` positions of an axis, from a start that is not negative.
inline Tensor strided(const Tensor& x, int axis, const Dim& start, const Dim& count,
                      int64_t step = 1) {
  return wrap(graph::slice(node_of(x), axis, graph::size(start), count, step));
}

/// 0, 1, ..., count - 1 along an axis that has `trailing` axes of one element after it.
inline Tensor positions(const Dim& count, int trailing = 0) {
  Shape shape{count};
  shape.insert(shape.end(), trailing, 1);
  return wrap(graph::reshape(graph::iota(count), std::move(shape)));
}

/// The place of a new axis among those of `shape`, where a negative one counts from the last.
inline int new_axis(std::string_view op, int axis, const Shape& shape) {
  const int rank = shape.rank();
  if (axis < -rank - 1 || axis > rank) {
    fail("{}: axis {} is out of range for a new axis of shape {}: use an axis from {} to {}", op,
         axis, shape, -rank - 1, rank);
  }
  return axis < 0 ? axis + rank + 1 : axis;
}

/// PyTorch lets many ops treat a 0-d tensor as a vector of one element.
inline bool is_implied_axis(int axis, const Shape& shape) {
  return shape.empty() && (axis == 0 || axis == -1);
}

/// The axes of `shape` that the parameter stands for, counted from the first.
inline std::vector<int> axes_of(std::string_view op, const Axes& axes, const Shape& shape) {
  const std::optional<std::vector<int>>& named = axes.named();
  if (!named || (named->size() == 1 && is_implied_axis(named->front(), shape))) {
    return graph::first_axes(shape.rank());
  }
  return graph::normalize_axes(op, *named, shape);
}

}  // namespace frit::api
