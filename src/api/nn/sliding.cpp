#include "api/nn/sliding.h"

#include <ranges>

#include "api/tensor/handle.h"
#include "api/tensor/promotion.h"
#include "api/tensor/sizes.h"
#include "graph/autodiff/gradient.h"
#include "graph/ir/build.h"
#include "graph/ir/fail.h"
#include "graph/symbolic/symbolic.h"

namespace frit::api {

int SpatialOp::channel_axis(const Tensor& x) const {
  if (x.ndim() != rank + 1 && x.ndim() != rank + 2) {
    fail("{}: the input must be [N, C] or [C] followed by {} spatial sizes, not {}", name, rank,
         x.shape());
  }
  return x.ndim() - rank - 1;
}

Tensor SpatialOp::with_elements(Tensor x) const {
  for (int axis = channel_axis(x) + 1; axis < x.ndim(); ++axis) {
    x = provided_at_most(x, 1, x.size(axis), "{}: the input {} has an empty spatial axis", name,
                         x.shape());
  }
  return x;
}

Shape SpatialOp::each_axis(std::string_view role, const Spatial& setting, int least) const {
  Shape values = setting.values;
  if (values.rank() != 1 && values.rank() != rank) {
    fail("{}: the {} {} must be one number, or one for each of the {} spatial axes", name, role,
         values, rank);
  }
  for (const Dim& value : values) {
    if (provably_at_most(value, least - 1)) {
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
    if (!strides[axis].is_constant() || !dilations[axis].is_constant()) {
      fail("{}: the stride {} and the dilation {} cannot be symbolic: give numbers", op.name,
           strides, dilations);
    }
    slides[axis] = {sizes[axis], strides[axis], dilations[axis], edges[axis], edges[axis]};
  }
  return slides;
}

Tensor windows_of(const SpatialOp& op, const Tensor& x, const std::vector<Slide>& slides,
                  const Scalar& fill) {
  int axis = x.ndim() - op.rank;
  std::vector<graph::Padding> padding(axis);
  Tensor checked = op.with_elements(x);
  for (const Slide& slide : slides) {
    const Dim extent = x.size(static_cast<int>(padding.size()));
    const Dim padded = slide.before + extent + (extent - 1) * slide.interior + slide.after;
    checked = provided_at_most(
        checked, slide.reach() + 1, padded,
        "{}: the result would be empty: the kernel spans {} elements, but axis {} of {} has {} "
        "with its padding",
        op.name, slide.reach() + 1, padding.size(), x.shape(), padded);
    padding.push_back({slide.before, slide.after, slide.interior});
  }
  graph::NodeRef windows = graph::pad(node_of(checked), padding, node_as(fill, x.dtype()));
  for (const Slide& slide : slides) {
    windows = graph::window(windows, axis++, slide.size, slide.stride, slide.dilation);
  }
  return wrap(std::move(windows));
}

Tensor overlap_add(Tensor windows, const std::vector<Slide>& slides) {
  int axis = windows.ndim() - static_cast<int>(slides.size());
  for (const Slide& slide : std::views::reverse(slides)) {
    windows = wrap(graph::overlap_add(node_of(windows), --axis, slide.stride, slide.dilation,
                                      {-slide.before, -slide.after}));
  }
  return windows;
}

}  // namespace frit::api
