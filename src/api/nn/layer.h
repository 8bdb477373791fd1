/// What the network layers share. `op` names the caller in errors, and `role` one of its arguments.
#pragma once

#include <algorithm>
#include <span>
#include <string_view>

#include "api/tensor/handle.h"
#include "api/tensor/promotion.h"
#include "api/tensor/sizes.h"
#include "frit/ops/shape.h"
#include "graph/ir/build.h"
#include "graph/ir/fail.h"
#include "graph/ir/shape.h"

namespace frit::api {

inline void require_floating(std::string_view op, std::string_view role, const Tensor& x) {
  if (!is_floating(x.dtype())) {
    fail("{}: the {} must be floating, not {}: convert it with to(dtype)", op, role, x.dtype());
  }
}

inline void require_shape(std::string_view op, std::string_view role, const Tensor& x,
                          const Shape& shape) {
  if (!can_pair_all(x.shape(), shape)) {
    fail("{}: the {} must have shape {}, not {}", op, role, shape, x.shape());
  }
}

inline void require_broadcast(std::string_view op, std::string_view role, const Tensor& x,
                              const Shape& shape) {
  if (!graph::broadcasts_to(x.shape(), shape)) {
    fail("{}: the {} has shape {}, which does not broadcast to {}", op, role, x.shape(), shape);
  }
}

inline void require_probability(std::string_view op, std::string_view role, double value) {
  if (!(value >= 0 && value <= 1)) {
    fail("{}: the {} must be from 0 to 1, not {}", op, role, value);
  }
}

/// The position of a setting, such as a mode, among the names that it may have.
inline int choice_of(std::string_view op, std::string_view role, std::string_view given,
                     std::span<const std::string_view> names) {
  const auto found = std::ranges::find(names, given);
  if (found == names.end()) {
    fail(R"({}: the {} is one of "{}", not "{}")", op, role, fmt::join(names, R"(", ")"), given);
  }
  return static_cast<int>(found - names.begin());
}

/// x with `count` more axes of one element at the end, so that it broadcasts along earlier ones.
inline Tensor with_trailing_axes(const Tensor& x, int count) {
  Shape shape = x.shape();
  shape.insert(shape.end(), count, 1);
  return reshape(x, shape);
}

/// A vector with one value for each position of `axis`, shaped to broadcast against x.
inline Tensor along_axis(std::string_view op, std::string_view role, const Tensor& values,
                         const Tensor& x, int axis) {
  require_shape(op, role, values, {x.size(axis)});
  return with_trailing_axes(widen(values, x.dtype()), x.ndim() - axis - 1);
}

/// The largest values along an axis, which is kept. Unlike `max` it gives -inf for an empty axis.
/// It is for a shift that cancels, so it has no gradient.
inline Tensor peak_along(const Tensor& x, int axis) {
  return unsqueeze(wrap(graph::reduce(graph::Op::Maximum, graph::detach(node_of(x)), {axis})),
                   axis);
}

/// The parts of a softmax, with the axis kept: exp(x - shift), its sum and the shift. A row that is
/// all -inf gives zeros, 1 and 0.
struct Exponentials {
  Tensor weights;
  Tensor total;
  Tensor shift;
};
Exponentials masked_exponentials(const Tensor& x, int axis);

}  // namespace frit::api
