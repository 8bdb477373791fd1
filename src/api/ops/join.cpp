/// Joining, splitting and padding.

#include "api/ops/primitive.h"
#include "api/tensor/promotion.h"
#include "frit/ops/indexing.h"
#include "frit/ops/shape.h"

namespace frit {
namespace {

void require_parts(std::string_view op, const std::vector<Tensor>& parts) {
  if (parts.empty()) {
    fail("{}: needs at least one tensor", op);
  }
}

/// Each is a tensor of its own, so this many take gigabytes.
constexpr int64_t kMostPieces = 1 << 24;

size_t count_of_pieces(std::string_view op, const Tensor& x, int axis, const Dim& count) {
  if (!count.is_constant()) {
    fail(
        "{}: the number of pieces of axis {} of {} depends on a symbolic size: give split a list "
        "of sizes, or use unflatten",
        op, axis, x.shape());
  }
  if (count > kMostPieces) {
    fail("{}: {} pieces of axis {} of {} are more than the limit of {}: use unflatten", op, count,
         axis, x.shape(), kMostPieces);
  }
  return count.value();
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

Edges added(const Edges& edges) { return {max(edges.before, 0), max(edges.after, 0)}; }

/// x without what the negative edges take off.
Tensor cropped(const Tensor& x, int axis, const Edges& edges) {
  const Dim start = -min(edges.before, 0);
  const Dim length = x.size(axis) - start + min(edges.after, 0);
  if (api::surely_less(length, 0)) {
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
  if (mode != PadMode::Replicate && api::surely_less(widest, width)) {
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
    if (!api::can_pair_all(part.shape(), shape)) {
      fail("stack: the shapes {} and {} differ: all must be the same", shape, part.shape());
    }
    layers.push_back(unsqueeze(part, axis));
  }
  return concat(layers, axis);
}

std::vector<Tensor> split(const Tensor& x, const Dim& size, int axis) {
  const Dim extent = x.size(graph::normalize_axis("split", axis, x.shape()));
  if (api::surely_less(size, 0) || (size == 0 && extent != 0)) {
    fail("split: the size of a piece must be positive, not {}", size);
  }
  if (provably_at_most(extent, size)) {
    return {x};
  }
  const Dim count = (extent - 1) / max(size, 1) + 1;
  Shape sizes(std::vector<Dim>(count_of_pieces("split", x, axis, count), size));
  sizes.back() = extent - (count - 1) * size;
  return split(x, sizes, axis);
}

std::vector<Tensor> split(const Tensor& x, const Shape& sizes, int axis) {
  axis = graph::normalize_axis("split", axis, x.shape());
  Tensor whole = x;
  const auto require_at_most = [&](const Dim& a, const Dim& b) {
    whole = api::provided_at_most(
        whole, a, b, "split: the sizes {} must not be negative, and must add up to axis {} of {}",
        sizes, axis, x.shape());
  };
  Dim left = x.size(axis);
  for (const Dim& size : sizes) {
    require_at_most(0, size);
    require_at_most(size, left);
    left -= size;
  }
  require_at_most(left, 0);
  std::vector<Tensor> pieces;
  Dim start = 0;
  for (const Dim& size : sizes) {
    pieces.push_back(api::strided(whole, axis, start, size));
    start += size;
  }
  return pieces;
}

std::vector<Tensor> chunk(const Tensor& x, int64_t count, int axis) {
  const Dim extent = x.size(graph::normalize_axis("chunk", axis, x.shape()));
  if (count < 1) {
    fail("chunk: the number of pieces must be positive, not {}", count);
  }
  if (extent % count == 0) {
    return split(x, std::vector<Dim>(count_of_pieces("chunk", x, axis, count), extent / count),
                 axis);
  }
  count_of_pieces("chunk", x, axis, extent.is_constant() ? min(extent, count) : extent);
  return split(x, (extent - 1) / count + 1, axis);
}

std::vector<Tensor> unbind(const Tensor& x, int axis) {
  const Dim extent = x.size(graph::normalize_axis("unbind", axis, x.shape()));
  std::vector<Tensor> slices(count_of_pieces("unbind", x, axis, extent));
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
    const auto [before, after] = added(edges[axis]);
    // As in PyTorch, wrapping around leaves out what the other edge crops. Otherwise cropping comes
    // last, and one edge may crop into what the other adds.
    const bool wraps = mode == PadMode::Circular;
    const Tensor source = wraps ? cropped(padded, axis, edges[axis]) : padded;
    padded = concat({border(source, axis, before, Side::Before, mode), source,
                     border(source, axis, after, Side::After, mode)},
                    axis);
    padded = wraps ? padded : cropped(padded, axis, edges[axis]);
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
