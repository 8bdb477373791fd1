/// The views of one tensor.

#include "frit/ops/shape.h"

#include <algorithm>

#include "api/ops/primitive.h"
#include "api/transforms/gradient.h"
#include "frit/ops/indexing.h"

namespace frit {
namespace {

Tensor reshaped(const Tensor& x, Shape shape) {
  return api::wrap(graph::reshape(api::node_of(x), std::move(shape)));
}

/// `sizes`, with a -1 replaced so that they hold as many elements as `from`.
Shape infer_size(std::string_view op, const Shape& from, Shape sizes, DType dtype) {
  const auto unknown = std::ranges::find_if(sizes, [](const Dim& size) { return size == -1; });
  if (unknown == sizes.end()) {
    return sizes;
  }
  const Shape given = sizes;
  *unknown = 1;
  if (std::ranges::any_of(sizes, [](const Dim& size) { return size == -1; })) {
    fail("{}: only one size can be -1 in {}", op, given);
  }
  graph::check_shape(op, sizes, dtype);
  const Dim known = sizes.numel();
  if (known == 0) {
    fail("{}: the -1 in {} could be any size, since another is 0: give it", op, given);
  }
  if (!graph::may_equal(from.numel() % known, 0)) {
    fail("{}: cannot turn {} into {}: {} elements do not divide by {}", op, from, given,
         from.numel(), known);
  }
  *unknown = from.numel() / known;
  return sizes;
}

/// `shape`, with the axes in [first, end) replaced by `sizes`.
Shape spliced(Shape shape, int first, int end, const Shape& sizes) {
  shape.insert(shape.erase(shape.begin() + first, shape.begin() + end), sizes.begin(), sizes.end());
  return shape;
}

enum class Repeat : uint8_t { WholeAxis, EachElement };

Tensor repeated(std::string_view op, const Tensor& x, int axis, const Dim& count, Repeat repeat) {
  if (count == 1) {
    return x;
  }
  if (api::surely_less(count, 0)) {
    fail("{}: the count cannot be negative, and is {}", op, count);
  }
  const int copies = repeat == Repeat::WholeAxis ? axis : axis + 1;
  const Shape shape = spliced(x.shape(), copies, copies, {count});
  graph::check_shape(op, shape, x.dtype());
  return flatten(expand(unsqueeze(x, copies), shape), axis, axis + 1);
}

/// The main diagonal of the last two axes, which have one size.
Tensor main_diagonal(const Tensor& square) {
  const int rank = square.ndim() - 1;
  const Shape shape(square.shape().begin(), square.shape().end() - 1);
  const graph::Buffer* buffer = api::peek(square).buffer();
  if (buffer != nullptr && !api::is_recorded(square) && square.device().kind != DeviceKind::Mesh) {
    graph::Buffer alias = *buffer;
    alias.strides[rank - 1] += alias.strides[rank];
    alias.strides.pop_back();
    return api::wrap(graph::Node::make(square.dtype(), shape, std::move(alias), square.device()));
  }
  std::vector<graph::NodeRef> indices(rank + 1);
  for (int axis = 0; axis < rank; ++axis) {
    indices[axis] = api::node_of(api::positions(shape[axis], rank - 1 - axis));
  }
  indices[rank] = indices[rank - 1];
  return api::wrap(graph::gather(api::node_of(square), std::move(indices), false));
}

}  // namespace

Tensor reshape(const Tensor& x, const Shape& shape) {
  return reshaped(x, infer_size("reshape", x.shape(), shape, x.dtype()));
}

Tensor flatten(const Tensor& x, int first, int last) {
  const Shape& shape = x.shape();
  if (api::is_implied_axis(first, shape) && api::is_implied_axis(last, shape)) {
    return reshaped(x, {1});
  }
  first = graph::normalize_axis("flatten", first, shape);
  last = graph::normalize_axis("flatten", last, shape);
  if (first > last) {
    fail("flatten: the first axis ({}) of {} comes after the last ({})", first, shape, last);
  }
  const Dim merged = Shape(shape.begin() + first, shape.begin() + last + 1).numel();
  return reshaped(x, spliced(shape, first, last + 1, {merged}));
}

Tensor unflatten(const Tensor& x, int axis, const Shape& sizes) {
  axis = graph::normalize_axis("unflatten", axis, x.shape());
  const Shape parts = infer_size("unflatten", {x.size(axis)}, sizes, x.dtype());
  graph::check_shape("unflatten", parts, x.dtype());
  if (!graph::may_equal(parts.numel(), x.size(axis))) {
    fail("unflatten: the sizes {} multiply to {}, and axis {} of {} has {} elements", sizes,
         parts.numel(), axis, x.shape(), x.size(axis));
  }
  return reshaped(x, spliced(x.shape(), axis, axis + 1, parts));
}

Tensor squeeze(const Tensor& x, const Axes& axes) {
  const std::vector<int> candidates = api::axes_of("squeeze", axes, x.shape());
  Shape shape;
  for (int axis = 0; axis < x.ndim(); ++axis) {
    const Dim& extent = x.shape()[axis];
    if (!graph::may_equal(extent, 1) || std::ranges::count(candidates, axis) == 0) {
      shape.push_back(extent);
    } else if (extent != 1) {
      fail(
          "squeeze: whether axis {} of {} is dropped depends on the size {}: name only the axes "
          "that always have one element",
          axis, x.shape(), extent);
    }
  }
  return reshaped(x, std::move(shape));
}

Tensor unsqueeze(const Tensor& x, int axis) {
  axis = api::new_axis("unsqueeze", axis, x.shape());
  return reshaped(x, spliced(x.shape(), axis, axis, {1}));
}

Tensor permute(const Tensor& x, const std::vector<int>& axes) {
  return api::wrap(graph::permute(api::node_of(x), axes));
}

Tensor transpose(const Tensor& x) {
  std::vector<int> order = graph::first_axes(x.ndim());
  std::ranges::reverse(order);
  return permute(x, order);
}

Tensor transpose(const Tensor& x, int a, int b) {
  a = graph::normalize_axis("transpose", a, x.shape());
  b = graph::normalize_axis("transpose", b, x.shape());
  std::vector<int> order = graph::first_axes(x.ndim());
  std::swap(order[a], order[b]);
  return permute(x, order);
}

Tensor moveaxis(const Tensor& x, int from, int to) {
  from = graph::normalize_axis("moveaxis", from, x.shape());
  to = graph::normalize_axis("moveaxis", to, x.shape());
  std::vector<int> order = graph::first_axes(x.ndim());
  order.erase(order.begin() + from);
  order.insert(order.begin() + to, from);
  return permute(x, order);
}

Tensor expand(const Tensor& x, const Shape& shape) {
  Shape target = shape;
  const int added = target.rank() - x.ndim();
  for (int axis = std::max(added, 0); axis < target.rank(); ++axis) {
    if (target[axis] == -1) {
      target[axis] = x.size(axis - added);
    }
  }
  return api::wrap(graph::expand(api::node_of(x), std::move(target)));
}

Tensor tile(const Tensor& x, const Shape& counts) {
  Shape shape = x.shape();
  shape.insert(shape.begin(), std::max(counts.rank() - shape.rank(), 0), 1);
  Tensor tiled = reshaped(x, shape);
  int axis = shape.rank() - counts.rank();
  for (const Dim& count : counts) {
    tiled = repeated("tile", tiled, axis++, count, Repeat::WholeAxis);
  }
  return tiled;
}

Tensor repeat_interleave(const Tensor& x, const Dim& count, int axis) {
  const std::string_view op = "repeat_interleave";
  return repeated(op, x, graph::normalize_axis(op, axis, x.shape()), count, Repeat::EachElement);
}

Tensor repeat_interleave(const Tensor& x, const Dim& count) {
  return repeat_interleave(flatten(x), count, 0);
}

Tensor flip(const Tensor& x, const Axes& axes) {
  Tensor flipped = x;
  for (const int axis : api::axes_of("flip", axes, x.shape())) {
    flipped = api::strided(flipped, axis, x.size(axis) - 1, x.size(axis), -1);
  }
  return flipped;
}

Tensor roll(const Tensor& x, const Dim& shift, int axis) {
  const Dim extent = x.size(graph::normalize_axis("roll", axis, x.shape()));
  const Dim moved = shift % max(extent, 1);
  if (moved == 0) {
    return x;
  }
  // The shift is a start and not a size, so one that changes from call to call needs no new kernel.
  return api::strided(concat({x, x}, axis), axis, extent - moved, extent);
}

Tensor roll(const Tensor& x, const Dim& shift) {
  return reshaped(roll(flatten(x), shift, 0), x.shape());
}

Tensor unfold(const Tensor& x, int axis, const Dim& size, int64_t step) {
  axis = graph::normalize_axis("unfold", axis, x.shape());
  if (api::surely_less(size, 1) || api::surely_less(x.size(axis), size) || step < 1) {
    fail(
        "unfold: windows of size {} and step {} do not fit axis {} of {}: both must be positive, "
        "and the size at most {}",
        size, step, axis, x.shape(), x.size(axis));
  }
  return api::wrap(graph::window(api::node_of(x), axis, size, step));
}

Tensor diagonal(const Tensor& x, const Dim& offset, int row_axis, int column_axis) {
  const std::vector<int> pair =
      graph::normalize_axes("diagonal", std::vector{row_axis, column_axis}, x.shape());
  std::vector<int> order = graph::first_axes(x.ndim());
  std::erase_if(order, [&](int axis) { return axis == pair[0] || axis == pair[1]; });
  order.insert(order.end(), pair.begin(), pair.end());
  const Tensor matrices = permute(x, order);
  const Tensor corner = slice(slice(matrices, -2, max(-offset, 0)), -1, max(offset, 0));
  const Dim length = min(corner.size(-2), corner.size(-1));
  return main_diagonal(api::strided(api::strided(corner, -2, 0, length), -1, 0, length));
}

}  // namespace frit
