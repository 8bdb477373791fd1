#include "api/ops/sliding.h"

#include <ranges>

#include "api/handle.h"
#include "frit/ops/elementwise.h"
#include "frit/ops/indexing.h"
#include "frit/ops/shape.h"
#include "graph/build.h"
#include "graph/fail.h"
#include "graph/symbolic.h"

namespace frit::api {
namespace {

Tensor pad_axis(const Tensor& x, int axis, const graph::Padding& edges) {
  std::vector<graph::Padding> padding(x.ndim());
  padding[axis] = edges;
  return wrap(graph::pad(node_of(x), padding, graph::constant(0, x.dtype())));
}

}  // namespace

int SpatialOp::channel_axis(const Tensor& x) const {
  if (x.ndim() != rank + 1 && x.ndim() != rank + 2) {
    fail("{}: the input must be [N, C] or [C] followed by {} spatial sizes, not {}", name, rank,
         x.shape());
  }
  const int axis = x.ndim() - rank - 1;
  if (Shape(x.shape().begin() + axis + 1, x.shape().end()).numel() == 0) {
    fail("{}: the input {} has an empty spatial axis", name, x.shape());
  }
  return axis;
}

Shape SpatialOp::each_axis(std::string_view role, const Spatial& setting, int least) const {
  Shape values = setting.values;
  if (values.rank() != 1 && values.rank() != rank) {
    fail("{}: the {} {} must be one number, or one for each of the {} spatial axes", name, role,
         values, rank);
  }
  for (const Dim& value : values) {
    if (graph::provably_at_most(value, least - 1)) {
      fail("{}: the {} must be at least {}, not {}", name, role, least, values);
    }
  }
  values.resize(rank, setting.values[0]);
  return values;
}

std::vector<Slide> slides_of(const SpatialOp& op, const Spatial& kernel, const Spatial& stride,
                             const Spatial& padding, const Spatial& dilation) {
  const Shape sizes = op.each_axis("kernel size", kernel, 1);
  const Shape strides = op.each_axis("stride", stride, 1);
  const Shape edges = op.each_axis("padding", padding, 0);
  const Shape dilations = op.each_axis("dilation", dilation, 1);
  std::vector<Slide> slides(op.rank);
  for (int axis = 0; axis < op.rank; ++axis) {
    slides[axis] = {sizes[axis], strides[axis], dilations[axis], edges[axis], edges[axis]};
  }
  return slides;
}

Tensor windows_of(const SpatialOp& op, const Tensor& x, const std::vector<Slide>& slides,
                  const Scalar& fill) {
  int axis = x.ndim() - op.rank;
  std::vector<graph::Padding> padding(axis);
  for (const Slide& slide : slides) {
    const Dim extent = x.size(static_cast<int>(padding.size()));
    const Dim padded = slide.before + extent + (extent - 1) * slide.interior + slide.after;
    if (graph::provably_at_most(padded, slide.reach())) {
      fail(
          "{}: the result would be empty: the kernel spans {} elements, but axis {} of {} has {} "
          "with its padding",
          op.name, slide.reach() + 1, padding.size(), x.shape(), padded);
    }
    padding.push_back({slide.before, slide.after, slide.interior});
  }
  graph::NodeRef windows = graph::pad(node_of(x), padding, graph::constant(fill, x.dtype()));
  for (const Slide& slide : slides) {
    windows = graph::window(windows, axis++, slide.size, slide.stride, slide.dilation);
  }
  return wrap(std::move(windows));
}

// Each window is cut into pieces of one stride. Piece n of window w then lands on piece w + n of
// the result, so the sum has one shifted term for each n.
Tensor overlap_add(Tensor windows, const std::vector<Slide>& slides) {
  int axis = windows.ndim() - static_cast<int>(slides.size());
  for (const Slide& slide : std::views::reverse(slides)) {
    const int within = axis--;
    const int64_t pieces = slide.overlaps().value();
    const Dim filler = pieces * slide.stride - slide.reach() - 1;
    const Tensor whole =
        pad_axis(moveaxis(windows, -1, within), within, {0, filler, slide.dilation - 1});
    const auto shifted = [&](int64_t piece) {
      return pad_axis(narrow(whole, within, piece * slide.stride, slide.stride), axis,
                      {piece, pieces - 1 - piece});
    };
    Tensor total = shifted(0);
    for (int64_t piece = 1; piece < pieces; ++piece) {
      total += shifted(piece);
    }
    windows = pad_axis(flatten(total, axis, within), axis, {-slide.before, -slide.after - filler});
  }
  return windows;
}

}  // namespace frit::api
