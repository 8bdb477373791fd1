/// Joining, splitting and padding.

#include <algorithm>

#include "api/ops/primitive.h"
#include "api/promotion.h"
#include "frit/ops/indexing.h"
#include "frit/ops/shape.h"

namespace frit {
namespace {

void require_parts(std::string_view op, const std::vector<Tensor>& parts) {
  if (parts.empty()) {
    fail("{}: needs at least one tensor", op);
  }
}

std::vector<Edges> edges_of_every_axis(const Tensor& x, std::initializer_list<Dim> from_last) {
  if (from_last.size() % 2 != 0 || std::ssize(from_last) > 2 * x.ndim()) {
    fail("pad: shape {} takes up to {} pairs of edges, not {}", x.shape(), x.ndim(),
         Shape(from_last));
  }
  std::vector<Edges> edges(x.ndim());
  auto axis = edges.rbegin();
  for (const Dim* pair = from_last.begin(); pair != from_last.end(); pair += 2) {
    *axis++ = {pair[0], pair[1]};
  }
  return edges;
}

void require_edges(const Tensor& x, const std::vector<Edges>& edges) {
  if (std::ssize(edges) != x.ndim()) {
    fail("pad: shape {} takes {} pairs of edges, one for each axis, not {}", x.shape(), x.ndim(),
         edges.size());
  }
}

Edges added(const Edges& edges) {
  return {std::max<Dim>(edges.before, 0), std::max<Dim>(edges.after, 0)};
}

/// x without what the negative edges take off.
Tensor cropped(const Tensor& x, int axis, const Edges& edges) {
  const Dim start = -std::min<Dim>(edges.before, 0);
  const Dim length = x.size(axis) - start + std::min<Dim>(edges.after, 0);
  if (length < 0) {
    fail("pad: the edges {} and {} crop more than there is of axis {} of {}", edges.before,
         edges.after, axis, x.shape());
  }
  return length == x.size(axis) ? x : api::strided(x, axis, start, length);
}

void require_border(const Tensor& source, int axis, const Dim& width, PadMode mode) {
  const Dim extent = source.size(axis);
  if (extent == 0) {
    fail("pad: axis {} of {} is empty, so only a constant can extend it", axis, source.shape());
  }
  const Dim widest = mode == PadMode::Reflect ? extent - 1 : extent;
  if (mode != PadMode::Replicate && width > widest) {
    fail("pad: {} extends axis {} of {} by at most {}, not {}",
         mode == PadMode::Reflect ? "reflecting" : "wrapping", axis, source.shape(), widest, width);
  }
}

enum class Side : uint8_t { Before, After };

/// The `width` elements that extend an axis on one side.
Tensor border(const Tensor& source, int axis, const Dim& width, Side side, PadMode mode) {
  if (width == 0) {
    return api::strided(source, axis, 0, 0);
  }
  require_border(source, axis, width, mode);
  const bool before = side == Side::Before;
  const Dim extent = source.size(axis);
  if (mode == PadMode::Reflect) {
    return api::strided(source, axis, before ? width : extent - 2, width, -1);
  }
  if (mode == PadMode::Circular) {
    return api::strided(source, axis, before ? extent - width : Dim(0), width);
  }
  Shape shape = source.shape();
  shape[axis] = width;
  return expand(api::strided(source, axis, before ? Dim(0) : extent - 1, 1), shape);
}

}  // namespace

Tensor concat(const std::vector<Tensor>& parts, int axis) {
  require_parts("concat", parts);
  DType dtype = DType::Bool;
  for (const Tensor& part : parts) {
    dtype = promote_types(dtype, part.dtype());
  }
  std::vector<graph::NodeRef> nodes;
  nodes.reserve(parts.size());
  for (const Tensor& part : parts) {
    nodes.push_back(api::node_as(part, dtype));
  }
  return api::wrap(graph::concat(std::move(nodes), axis));
}

Tensor stack(const std::vector<Tensor>& parts, int axis) {
  require_parts("stack", parts);
  const Shape& shape = parts[0].shape();
  axis = api::new_axis("stack", axis, shape);
  std::vector<Tensor> layers;
  layers.reserve(parts.size());
  for (const Tensor& part : parts) {
    if (part.shape() != shape) {
      fail("stack: the shapes {} and {} differ: all must be the same", shape, part.shape());
    }
    layers.push_back(unsqueeze(part, axis));
  }
  return concat(layers, axis);
}

std::vector<Tensor> split(const Tensor& x, const Dim& size, int axis) {
  const Dim extent = x.size(graph::normalize_axis("split", axis, x.shape()));
  if (size < 0 || (size == 0 && extent != 0)) {
    fail("split: the size of a piece must be positive, not {}", size);
  }
  if (size >= extent) {
    return {x};
  }
  std::vector<Tensor> pieces;
  for (Dim start = 0; start < extent; start += size) {
    pieces.push_back(api::strided(x, axis, start, std::min(size, extent - start)));
  }
  return pieces;
}

std::vector<Tensor> split(const Tensor& x, const Shape& sizes, int axis) {
  axis = graph::normalize_axis("split", axis, x.shape());
  Dim left = x.size(axis);
  std::vector<Tensor> pieces;
  for (const Dim& size : sizes) {
    if (size < 0 || size > left) {
      break;
    }
    pieces.push_back(api::strided(x, axis, x.size(axis) - left, size));
    left -= size;
  }
  if (pieces.size() != sizes.size() || left != 0) {
    fail("split: the sizes {} must not be negative, and must add up to axis {} of {}", sizes, axis,
         x.shape());
  }
  return pieces;
}

std::vector<Tensor> chunk(const Tensor& x, int64_t count, int axis) {
  const Dim extent = x.size(graph::normalize_axis("chunk", axis, x.shape()));
  if (count < 1) {
    fail("chunk: the number of pieces must be positive, not {}", count);
  }
  return extent == 0 ? std::vector<Tensor>(count, x) : split(x, (extent - 1) / count + 1, axis);
}

std::vector<Tensor> unbind(const Tensor& x, int axis) {
  std::vector<Tensor> slices(x.size(graph::normalize_axis("unbind", axis, x.shape())).value());
  for (size_t position = 0; position < slices.size(); ++position) {
    slices[position] = select(x, axis, position);
  }
  return slices;
}

Tensor pad(const Tensor& x, const std::vector<Edges>& edges, const Scalar& value) {
  require_edges(x, edges);
  Tensor inside = x;
  std::vector<graph::Padding> padding;
  for (int axis = 0; axis < x.ndim(); ++axis) {
    inside = cropped(inside, axis, edges[axis]);
    const auto [before, after] = added(edges[axis]);
    padding.push_back({before, after});
  }
  return api::wrap(
      graph::pad(api::node_of(inside), padding, api::fill_value("pad", value, x.dtype())));
}

Tensor pad(const Tensor& x, const std::vector<Edges>& edges, PadMode mode) {
  if (mode == PadMode::Constant) {
    return pad(x, edges);
  }
  require_edges(x, edges);
  Tensor padded = x;
  for (int axis = 0; axis < x.ndim(); ++axis) {
    const Tensor inside = cropped(padded, axis, edges[axis]);
    // As in PyTorch, only wrapping around leaves out what the other edge crops.
    const Tensor source = mode == PadMode::Circular ? inside : padded;
    const auto [before, after] = added(edges[axis]);
    padded = concat({border(source, axis, before, Side::Before, mode), inside,
                     border(source, axis, after, Side::After, mode)},
                    axis);
  }
  return padded;
}

Tensor pad(const Tensor& x, std::initializer_list<Dim> edges, const Scalar& value) {
  return pad(x, edges_of_every_axis(x, edges), value);
}

Tensor pad(const Tensor& x, std::initializer_list<Dim> edges, PadMode mode) {
  return pad(x, edges_of_every_axis(x, edges), mode);
}

}  // namespace frit
