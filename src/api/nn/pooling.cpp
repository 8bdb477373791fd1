#include "frit/ops/pooling.h"

#include <algorithm>

#include "api/nn/layer.h"
#include "api/nn/sliding.h"
#include "api/transforms/gradient.h"
#include "frit/ops/backward.h"
#include "frit/ops/creation.h"
#include "frit/ops/elementwise.h"
#include "frit/ops/indexing.h"
#include "frit/ops/reduction.h"

namespace frit {
namespace {

using api::Slide;
using api::SpatialOp;

/// The default is the kernel's size. A kernel that covers its axis takes no step, so its size may
/// be symbolic.
Shape pooling_strides(const SpatialOp& op, const Tensor& x, const Spatial& kernel,
                      const Spatial& stride, const Spatial& padding) {
  const Shape sizes = op.each_axis("kernel size", kernel, 1);
  Shape strides = stride.values.empty() ? sizes : op.each_axis("stride", stride, 1);
  const Shape edges = op.each_axis("padding", padding, 0);
  const int first = op.channel_axis(x) + 1;
  for (int axis = 0; axis < op.rank; ++axis) {
    if (sizes[axis] == x.size(first + axis) && edges[axis] == 0 && !strides[axis].is_constant()) {
      strides[axis] = 1;
    }
  }
  return strides;
}

/// With `ceil_mode`, extends the far padding to hold a last window that would hang over it. That
/// window is left out if it would start beyond the input.
std::vector<Slide> pooling_slides(const SpatialOp& op, const Tensor& x, const Spatial& kernel,
                                  const Spatial& stride, const Spatial& padding,
                                  const Spatial& dilation, bool ceil_mode) {
  std::vector<Slide> slides = api::slides_of(
      op, kernel, pooling_strides(op, x, kernel, stride, padding), padding, dilation);
  int axis = op.channel_axis(x);
  for (Slide& slide : slides) {
    const Dim extent = x.size(++axis);
    if (api::surely_less(slide.size / 2, slide.before)) {
      fail("{}: the padding {} must be at most half of the kernel size {}", op.name, slide.before,
           slide.size);
    }
    const auto room = [&] { return slide.before + extent + slide.after - slide.reach() - 1; };
    if (ceil_mode) {
      slide.after += min(slide.stride - 1, slide.reach() - slide.after);
    }
    // Fill that no window reaches does no harm, and keeps a symbolic size simple.
    if (room().is_constant() && room() > 0) {
      slide.after -= room() % slide.stride;
    }
  }
  return slides;
}

/// The axes that run within the windows: every `step`-th, counting back from the last.
std::vector<int> window_axes(const SpatialOp& op, int step = 1) {
  std::vector<int> axes = graph::first_axes(op.rank);
  for (int& axis : axes) {
    axis = -1 - axis * step;
  }
  return axes;
}

/// `windows(image, fill)` cuts the spatial axes into windows, within which `axes` run.
template <typename Windows>
WithIndices largest_of_windows(const SpatialOp& op, const Tensor& x, const Axes& axes,
                               const Windows& windows) {
  const Tensor values = windows(x, graph::lowest_value(x.dtype()));
  // With axes for x's leading ones, the positions are cut as x is.
  Shape plane = x.shape();
  std::fill(plane.begin(), plane.end() - op.rank, 1);
  const Dim beyond = plane.numel();
  const DType narrowest = provably_at_most(beyond, INT32_MAX) ? DType::Int32 : DType::Int64;
  const Tensor positions = windows(reshape(arange(beyond, narrowest), plane), beyond);
  const Tensor peak = max(values, axes, true);
  // The complement of a NaN's position is negative, and the least for the last one.
  const Tensor best =
      min(where(isnan(values), ~positions, where(values == peak, positions, beyond)), axes);
  const Tensor indices = where(best < 0, ~best, best);
  // In the graph of the op itself, the gradient can go back through the windows, with no scatter.
  const auto picked = [&] {
    return sum(where(positions == reshape(indices, peak.shape()), values, 0), axes);
  };
  return {api::differentiated_as(squeeze(peak, axes), picked), indices.to(DType::Int64)};
}

WithIndices max_pool(const SpatialOp& op, const Tensor& x, const Spatial& kernel,
                     const Spatial& stride, const Spatial& padding, const Spatial& dilation,
                     bool ceil_mode) {
  const auto slides = pooling_slides(op, x, kernel, stride, padding, dilation, ceil_mode);
  return largest_of_windows(op, x, window_axes(op), [&](const Tensor& image, const Scalar& fill) {
    return api::windows_of(op, image, slides, fill);
  });
}

/// The size of each window, from its length along each axis: a vector, or one number for all.
Tensor window_sizes(const std::vector<Tensor>& lengths) {
  Tensor sizes;
  int trailing = static_cast<int>(lengths.size());
  for (const Tensor& each : lengths) {
    const Tensor aligned = api::with_trailing_axes(each, each.ndim() * --trailing);
    sizes = sizes.defined() ? sizes * aligned : aligned;
  }
  return sizes;
}

/// How many elements of each of `count` windows lie in [low, high) of the unpadded axis.
Tensor elements_within(const Slide& slide, const Dim& count, const Dim& low, const Dim& high) {
  if (low == -slide.before &&
      provably_at_most((count - 1) * slide.stride + slide.size - slide.before, high)) {
    return full({}, slide.size);
  }
  const Tensor starts = arange(count) * slide.stride - slide.before;
  return minimum(starts + slide.size, high) - maximum(starts, low);
}

Tensor avg_pool(const SpatialOp& op, const Tensor& x, const Spatial& kernel, const Spatial& stride,
                const Spatial& padding, bool ceil_mode, bool count_include_pad,
                const std::optional<Dim>& divisor) {
  if (x.dtype() != DType::Int64) {
    api::require_floating(op.name, "input", x);
  }
  if (divisor && *divisor == 0) {
    fail("{}: the divisor cannot be zero: leave it out for the size of each window", op.name);
  }
  const auto slides = pooling_slides(op, x, kernel, stride, padding, 1, ceil_mode);
  const Tensor sums =
      sum(api::windows_of(op, api::widen(x, x.dtype()), slides, 0), window_axes(op));
  std::vector<Tensor> lengths;
  int axis = op.channel_axis(x);
  for (const Slide& slide : slides) {
    ++axis;
    const Dim counted = count_include_pad ? slide.before : Dim(0);
    lengths.push_back(elements_within(slide, sums.size(axis), -counted, x.size(axis) + counted));
  }
  const Tensor counts = (divisor ? full({}, *divisor) : window_sizes(lengths)).to(sums.dtype());
  return is_floating(x.dtype()) ? (sums / counts).to(x.dtype()) : trunc_divide(sums, counts);
}

/// Where each of `count` windows that cover an axis evenly starts, and where it ends.
std::pair<Tensor, Tensor> adaptive_bounds(const Dim& extent, const Dim& count) {
  const Tensor scaled = arange(count) * extent;
  return {floor_divide(scaled, count), floor_divide(scaled + (extent + count - 1), count)};
}

/// Replaces each of the last axes with one that counts windows and one that runs within them. The
/// shorter windows are filled up.
Tensor adaptive_windows(Tensor x, const Shape& counts, const Scalar& fill) {
  int axis = x.ndim() - counts.rank();
  for (const Dim& count : counts) {
    const Dim extent = x.size(axis);
    if (extent % count == 0) {
      x = unflatten(x, axis, {count, extent / count});
    } else if (extent.is_constant() && count % extent == 0) {
      x = unsqueeze(repeat_interleave(x, count / extent, axis), axis + 1);
    } else {
      const auto [starts, ends] = adaptive_bounds(extent, count);
      const Dim length = min((extent + 2 * count - 2) / count, extent);
      const Tensor first = unsqueeze(starts, 1);
      const Tensor positions = clamp(first, 0, extent - length) + arange(length);
      const Tensor is_inside = (positions >= first) & (positions < unsqueeze(ends, 1));
      x = where(api::with_trailing_axes(is_inside, x.ndim() - axis - 1), take(x, positions, axis),
                fill);
    }
    axis += 2;
  }
  return x;
}

/// The windows that hold an element are those which pooling back to x's size puts in one, so the
/// gradient scatters nothing.
Tensor adaptive_sums(const SpatialOp& op, const Tensor& x, const Shape& counts) {
  const auto backward = [=](const Tensor& g, const Tensor& input, const Tensor& /*y*/) {
    return adaptive_sums(op, g, {input.shape().end() - op.rank, input.shape().end()});
  };
  return api::with_gradient(sum(adaptive_windows(x, counts, 0), window_axes(op, 2)), x, backward);
}

Tensor adaptive_avg_pool(const SpatialOp& op, const Tensor& x, const Spatial& output_size) {
  api::require_floating(op.name, "input", x);
  const Shape counts = op.each_axis("output size", output_size, 1);
  const Tensor sums = adaptive_sums(op, api::widen(op.with_elements(x), x.dtype()), counts);
  std::vector<Tensor> lengths;
  int axis = op.channel_axis(x);
  for (const Dim& count : counts) {
    const Dim extent = x.size(++axis);
    const auto [starts, ends] = adaptive_bounds(extent, count);
    lengths.push_back(extent % count == 0 ? full({}, extent / count) : ends - starts);
  }
  return (sums / window_sizes(lengths).to(sums.dtype())).to(x.dtype());
}

WithIndices adaptive_max_pool(const SpatialOp& op, const Tensor& x, const Spatial& output_size) {
  const Shape counts = op.each_axis("output size", output_size, 1);
  return largest_of_windows(op, op.with_elements(x), window_axes(op, 2),
                            [&](const Tensor& image, const Scalar& fill) {
                              return adaptive_windows(image, counts, fill);
                            });
}

}  // namespace

Tensor max_pool_backward(const Tensor& grad, const Tensor& x, int rank, const Tensor& indices) {
  const Tensor shares = flatten(api::widen(grad, grad.dtype()), -rank);
  const Tensor nothing = zeros_like(flatten(x, -rank), shares.dtype());
  return reshape(scatter_add(nothing, -1, flatten(indices, -rank), shares), x.shape());
}

Tensor max_pool1d(const Tensor& x, const Spatial& kernel, const Spatial& stride,
                  const Spatial& padding, const Spatial& dilation, bool ceil_mode) {
  return max_pool1d_with_indices(x, kernel, stride, padding, dilation, ceil_mode).values;
}

Tensor max_pool2d(const Tensor& x, const Spatial& kernel, const Spatial& stride,
                  const Spatial& padding, const Spatial& dilation, bool ceil_mode) {
  return max_pool2d_with_indices(x, kernel, stride, padding, dilation, ceil_mode).values;
}

Tensor max_pool3d(const Tensor& x, const Spatial& kernel, const Spatial& stride,
                  const Spatial& padding, const Spatial& dilation, bool ceil_mode) {
  return max_pool3d_with_indices(x, kernel, stride, padding, dilation, ceil_mode).values;
}

WithIndices max_pool1d_with_indices(const Tensor& x, const Spatial& kernel, const Spatial& stride,
                                    const Spatial& padding, const Spatial& dilation,
                                    bool ceil_mode) {
  return max_pool({"max_pool1d", 1}, x, kernel, stride, padding, dilation, ceil_mode);
}

WithIndices max_pool2d_with_indices(const Tensor& x, const Spatial& kernel, const Spatial& stride,
                                    const Spatial& padding, const Spatial& dilation,
                                    bool ceil_mode) {
  return max_pool({"max_pool2d", 2}, x, kernel, stride, padding, dilation, ceil_mode);
}

WithIndices max_pool3d_with_indices(const Tensor& x, const Spatial& kernel, const Spatial& stride,
                                    const Spatial& padding, const Spatial& dilation,
                                    bool ceil_mode) {
  return max_pool({"max_pool3d", 3}, x, kernel, stride, padding, dilation, ceil_mode);
}

Tensor avg_pool1d(const Tensor& x, const Spatial& kernel, const Spatial& stride,
                  const Spatial& padding, bool ceil_mode, bool count_include_pad,
                  const std::optional<Dim>& divisor_override) {
  return avg_pool({"avg_pool1d", 1}, x, kernel, stride, padding, ceil_mode, count_include_pad,
                  divisor_override);
}

Tensor avg_pool2d(const Tensor& x, const Spatial& kernel, const Spatial& stride,
                  const Spatial& padding, bool ceil_mode, bool count_include_pad,
                  const std::optional<Dim>& divisor_override) {
  return avg_pool({"avg_pool2d", 2}, x, kernel, stride, padding, ceil_mode, count_include_pad,
                  divisor_override);
}

Tensor avg_pool3d(const Tensor& x, const Spatial& kernel, const Spatial& stride,
                  const Spatial& padding, bool ceil_mode, bool count_include_pad,
                  const std::optional<Dim>& divisor_override) {
  return avg_pool({"avg_pool3d", 3}, x, kernel, stride, padding, ceil_mode, count_include_pad,
                  divisor_override);
}

Tensor adaptive_avg_pool1d(const Tensor& x, const Spatial& output_size) {
  return adaptive_avg_pool({"adaptive_avg_pool1d", 1}, x, output_size);
}

Tensor adaptive_avg_pool2d(const Tensor& x, const Spatial& output_size) {
  return adaptive_avg_pool({"adaptive_avg_pool2d", 2}, x, output_size);
}

Tensor adaptive_avg_pool3d(const Tensor& x, const Spatial& output_size) {
  return adaptive_avg_pool({"adaptive_avg_pool3d", 3}, x, output_size);
}

WithIndices adaptive_max_pool1d(const Tensor& x, const Spatial& output_size) {
  return adaptive_max_pool({"adaptive_max_pool1d", 1}, x, output_size);
}

WithIndices adaptive_max_pool2d(const Tensor& x, const Spatial& output_size) {
  return adaptive_max_pool({"adaptive_max_pool2d", 2}, x, output_size);
}

WithIndices adaptive_max_pool3d(const Tensor& x, const Spatial& output_size) {
  return adaptive_max_pool({"adaptive_max_pool3d", 3}, x, output_size);
}

}  // namespace frit
