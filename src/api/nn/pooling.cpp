#include "frit/ops/pooling.h"

#include <algorithm>

#include "api/nn/layer.h"
#include "api/nn/sliding.h"
#include "api/transforms/gradient.h"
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
    if (ceil_mode) {
      const Dim room = slide.before + extent + slide.after - slide.reach() - 1;
      // Fill that no window reaches does no harm, and keeps a symbolic size simple.
      const Dim overhang = room.is_constant() ? -room % slide.stride : Dim(slide.stride - 1);
      slide.after += min(overhang, slide.reach() - slide.after);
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

Tensor max_pool(const SpatialOp& op, const Tensor& x, const Spatial& kernel, const Spatial& stride,
                const Spatial& padding, const Spatial& dilation, bool ceil_mode) {
  const auto slides = pooling_slides(op, x, kernel, stride, padding, dilation, ceil_mode);
  const Tensor windows = api::windows_of(op, x, slides, graph::lowest_value(x.dtype()));
  const Tensor peak = max(windows, window_axes(op));
  // The first of a window's largest elements takes all of the gradient. Padding may tie with it.
  return api::differentiated_as(peak, [&] {
    const Shape taps(windows.shape().end() - op.rank, windows.shape().end());
    const Tensor is_largest =
        ((windows == api::with_trailing_axes(peak, op.rank)) | isnan(windows)) &
        api::windows_of(op, ones_like(x, DType::Bool), slides, false);
    const Tensor order = reshape(arange(taps.numel(), DType::Int32), taps);
    const Tensor is_first =
        order == min(where(is_largest, order, taps.numel()), window_axes(op), true);
    return sum(where(is_first, windows, 0), window_axes(op));
  });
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
                const Spatial& padding, bool ceil_mode, bool count_include_pad) {
  api::require_floating(op.name, "input", x);
  const auto slides = pooling_slides(op, x, kernel, stride, padding, 1, ceil_mode);
  const Tensor sums =
      sum(api::windows_of(op, api::widen(x, x.dtype()), slides, 0), window_axes(op));
  Tensor counts = full({}, 1);
  int axis = op.channel_axis(x);
  for (const Slide& slide : slides) {
    ++axis;
    const Dim counted = count_include_pad ? slide.before : Dim(0);
    counts = unsqueeze(counts, -1) *
             elements_within(slide, sums.size(axis), -counted, x.size(axis) + counted);
  }
  return (sums / counts.to(sums.dtype())).to(x.dtype());
}

/// One axis cut into windows, with zeros filling up the shorter ones.
struct AdaptiveWindows {
  Tensor values;
  Tensor lengths;
};

/// Replaces an axis with `count` windows and an axis within them. Window i runs from
/// i * extent / count, rounded down, to (i + 1) * extent / count, rounded up.
AdaptiveWindows adaptive_windows(const Tensor& x, int axis, const Dim& count) {
  const Dim extent = x.size(axis);
  if (extent % count == 0) {
    return {unflatten(x, axis, {count, extent / count}), full({}, extent / count)};
  }
  const Tensor scaled = arange(count) * extent;
  const Tensor starts = floor_divide(scaled, count);
  const Tensor ends = floor_divide(scaled + (extent + count - 1), count);
  const Dim longest = (extent + 2 * count - 2) / count;
  const Tensor positions = unsqueeze(starts, 1) + arange(longest);
  const Tensor is_inside =
      api::with_trailing_axes(positions < unsqueeze(ends, 1), x.ndim() - axis - 1);
  return {where(is_inside, take(x, minimum(positions, extent - 1), axis), 0), ends - starts};
}

Tensor adaptive_avg_pool(const SpatialOp& op, const Tensor& x, const Spatial& output_size) {
  api::require_floating(op.name, "input", x);
  const int first = op.channel_axis(x) + 1;
  const Shape sizes = op.each_axis("output size", output_size, 1);
  Tensor windows = api::widen(op.with_elements(x), x.dtype());
  Tensor counts = full({}, 1);
  for (int axis = 0; axis < op.rank; ++axis) {
    const AdaptiveWindows cut = adaptive_windows(windows, first + 2 * axis, sizes[axis]);
    windows = cut.values;
    counts = unsqueeze(counts, -1) * cut.lengths;
  }
  return (sum(windows, window_axes(op, 2)) / counts.to(windows.dtype())).to(x.dtype());
}

}  // namespace

Tensor max_pool1d(const Tensor& x, const Spatial& kernel, const Spatial& stride,
                  const Spatial& padding, const Spatial& dilation, bool ceil_mode) {
  return max_pool({"max_pool1d", 1}, x, kernel, stride, padding, dilation, ceil_mode);
}

Tensor max_pool2d(const Tensor& x, const Spatial& kernel, const Spatial& stride,
                  const Spatial& padding, const Spatial& dilation, bool ceil_mode) {
  return max_pool({"max_pool2d", 2}, x, kernel, stride, padding, dilation, ceil_mode);
}

Tensor max_pool3d(const Tensor& x, const Spatial& kernel, const Spatial& stride,
                  const Spatial& padding, const Spatial& dilation, bool ceil_mode) {
  return max_pool({"max_pool3d", 3}, x, kernel, stride, padding, dilation, ceil_mode);
}

Tensor avg_pool1d(const Tensor& x, const Spatial& kernel, const Spatial& stride,
                  const Spatial& padding, bool ceil_mode, bool count_include_pad) {
  return avg_pool({"avg_pool1d", 1}, x, kernel, stride, padding, ceil_mode, count_include_pad);
}

Tensor avg_pool2d(const Tensor& x, const Spatial& kernel, const Spatial& stride,
                  const Spatial& padding, bool ceil_mode, bool count_include_pad) {
  return avg_pool({"avg_pool2d", 2}, x, kernel, stride, padding, ceil_mode, count_include_pad);
}

Tensor avg_pool3d(const Tensor& x, const Spatial& kernel, const Spatial& stride,
                  const Spatial& padding, bool ceil_mode, bool count_include_pad) {
  return avg_pool({"avg_pool3d", 3}, x, kernel, stride, padding, ceil_mode, count_include_pad);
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

}  // namespace frit
