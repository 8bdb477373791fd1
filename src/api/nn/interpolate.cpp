/// Resizing, one axis at a time.

#include <algorithm>
#include <array>
#include <cmath>

#include "api/nn/cubic.h"
#include "api/nn/layer.h"
#include "api/nn/sliding.h"
#include "frit/ops/creation.h"
#include "frit/ops/indexing.h"
#include "frit/ops/pooling.h"
#include "frit/ops/reduction.h"
#include "frit/ops/resampling.h"

namespace frit {
namespace {

constexpr std::string_view kInterpolate = "interpolate";

enum class Mode : uint8_t { Nearest, NearestExact, Area, Linear, Bilinear, Trilinear, Bicubic };
constexpr std::array<std::string_view, 7> kModes{"nearest",  "nearest-exact", "area",   "linear",
                                                 "bilinear", "trilinear",     "bicubic"};

/// One axis of x, on its way from `extent` pixels to `count`.
struct Resize {
  const Tensor& x;
  int axis;
  Dim extent;
  Dim count;
  /// Zero if the sizes space the samples.
  double scale;
  bool align_corners;

  /// The dtype of positions and weights.
  DType dtype() const { return graph::compute_type(api::floating_type(x.dtype())); }

  /// How far apart the results lie in the input.
  Tensor step() const {
    const auto number = [&](const Scalar& value) { return api::widen(value, dtype()); };
    if (align_corners) {
      return number(extent - 1) / number(max(count - 1, 1));
    }
    return scale == 0 ? number(extent) / number(count) : number(1 / scale);
  }

  /// As in PyTorch, an axis that keeps its size is copied, whatever its scale.
  Tensor keeps_size() const { return full({}, count - extent) == 0; }

  /// Where the centre of each result lies among the centres of the input.
  Tensor centres() const {
    const Tensor counted = arange(count, dtype());
    return align_corners ? counted * step() : (counted + 0.5) * step() - 0.5;
  }

  Tensor pixels(const Tensor& positions) const {
    return take(x, clamp(positions, 0, extent - 1), axis);
  }

  Tensor weighed(const Tensor& positions, const Tensor& weights) const {
    return pixels(positions) * api::with_trailing_axes(weights, x.ndim() - 1 - axis);
  }
};

Tensor nearest(const Resize& resize, double offset) {
  const Tensor counted = arange(resize.count, resize.dtype());
  return resize.pixels(((counted + offset) * resize.step()).to(DType::Int64));
}

/// Not a + (b - a) * share, which is NaN beside an infinity and may overflow.
Tensor linear(const Resize& resize) {
  const Tensor at = where(resize.keeps_size(), arange(resize.count, resize.dtype()),
                          maximum(resize.centres(), 0));
  const Tensor low = minimum(at.to(DType::Int64), resize.extent - 1);
  const Tensor share = minimum(at - low, 1);
  return resize.weighed(low, 1 - share) + resize.weighed(low + !resize.keeps_size(), share);
}

Tensor cubic(const Resize& resize) {
  const Tensor at = resize.centres();
  const Tensor low = floor(at);
  const auto term = [&](int step) {
    return resize.weighed(low.to(DType::Int64) + step, api::CubicFilter().weight(at - low, step));
  };
  return term(-1) + term(0) + term(1) + term(2);
}

/// The width of its windows follows from this, so it must be a number.
double constant_step(const Resize& resize) {
  if (graph::may_equal(resize.extent, resize.count) ||
      ((resize.align_corners || resize.scale == 0) &&
       !(resize.extent.is_constant() && resize.count.is_constant()))) {
    fail("{}: antialiasing from {} to {} pixels needs numbers for those sizes", kInterpolate,
         resize.extent, resize.count);
  }
  const auto ratio = [](int64_t a, int64_t b) {
    return b == 0 ? 0 : static_cast<double>(a) / static_cast<double>(b);
  };
  if (resize.align_corners) {
    return ratio(resize.extent - 1, resize.count - 1);
  }
  return resize.scale == 0 ? ratio(resize.extent, resize.count) : 1 / resize.scale;
}

/// Each result is a weighted mean of a window. All are read as runs of one length.
Tensor antialiased(const Resize& resize, bool is_cubic) {
  if (resize.extent == resize.count) {
    return resize.x;
  }
  const double step = constant_step(resize);
  const double stretch = std::max(step, 1.0);
  const double reach = (is_cubic ? 2 : 1) * stretch;
  const Tensor centres = unsqueeze((arange(resize.count, resize.dtype()) + 0.5) * step, 1);
  const Tensor starts = maximum((centres - reach + 0.5).to(DType::Int64), 0);
  const Tensor ends = minimum((centres + reach + 0.5).to(DType::Int64), resize.extent);
  const Dim taps = min(2 * std::llround(std::ceil(reach)) + 1, resize.extent);
  const Tensor sources = clamp(starts, 0, resize.extent - taps) + arange(taps);
  const Tensor is_inside = (sources >= starts) & (sources < ends);
  const Tensor distance = abs((sources.to(resize.dtype()) - centres + 0.5) / stretch);
  const api::CubicFilter pillow{.a = -0.5};
  Tensor weights = is_cubic ? where(distance < 1, pillow.near(distance),
                                    where(distance < 2, pillow.far(distance), 0))
                            : maximum(1 - distance, 0);
  weights = where(is_inside, weights, 0);
  const Tensor total = sum(weights, -1, true);
  const auto spread = [&](const Tensor& each) {
    return api::with_trailing_axes(each, resize.x.ndim() - 1 - resize.axis);
  };
  const Tensor pixels = where(spread(is_inside), take(resize.x, sources, resize.axis), 0);
  return sum(pixels * spread(weights / where(total == 0, 1, total)), resize.axis + 1);
}

Tensor resized(const Resize& resize, Mode mode, bool antialias) {
  if (mode <= Mode::NearestExact) {
    return nearest(resize, mode == Mode::Nearest ? 0 : 0.5);
  }
  if (antialias) {
    return antialiased(resize, mode == Mode::Bicubic);
  }
  return mode == Mode::Bicubic ? cubic(resize) : linear(resize);
}

/// The extent times the scale, rounded down.
Dim scaled_size(const Dim& extent, double scale) {
  if (extent.is_constant()) {
    const double size = std::floor(static_cast<double>(extent.value()) * scale);
    if (size > static_cast<double>(graph::kMaxBytes)) {
      fail("{}: cannot scale the size {} by {}: no tensor is so large", kInterpolate, extent,
           scale);
    }
    return std::llround(size);
  }
  // Only a whole factor, or a division by a power of two, is exact for every extent.
  const int64_t numerator = std::llround(std::max(scale, 1.0));
  const int64_t denominator = std::llround(std::max(1 / scale, 1.0));
  if (scale * static_cast<double>(denominator) != static_cast<double>(numerator) ||
      (denominator & (denominator - 1)) != 0) {
    fail("{}: cannot scale the symbolic size {} by {}: give the size of the result", kInterpolate,
         extent, scale);
  }
  return extent * numerator / denominator;
}

void require_settings(Mode mode, const Tensor& x, bool align_corners, bool antialias) {
  const std::string_view name = kModes[static_cast<int>(mode)];
  const int rank = mode == Mode::Linear ? 1 : mode == Mode::Trilinear ? 3 : 2;
  if (x.ndim() < 3 || x.ndim() > 5 || (mode >= Mode::Linear && x.ndim() != rank + 2)) {
    fail(R"({}: "{}" takes [N, C] followed by {} spatial sizes, not {})", kInterpolate, name,
         mode >= Mode::Linear ? std::to_string(rank) : "1 to 3", x.shape());
  }
  if (mode < Mode::Linear && (align_corners || antialias)) {
    fail(R"({}: "{}" can neither align corners nor antialias: use a linear or cubic mode)",
         kInterpolate, name);
  }
  if (mode > Mode::NearestExact) {
    api::require_floating(kInterpolate, "input", x);
  }
}

}  // namespace

Tensor interpolate(const Tensor& x, const Spatial& size, const std::vector<double>& scale_factor,
                   std::string_view mode, bool align_corners, bool antialias) {
  const auto how = static_cast<Mode>(api::choice_of(kInterpolate, "mode", mode, kModes));
  require_settings(how, x, align_corners, antialias);
  const api::SpatialOp op{kInterpolate, x.ndim() - 2};
  std::vector<double> scales = scale_factor.empty() ? std::vector{0.0} : scale_factor;
  scales.resize(scales.size() == 1 ? op.rank : scales.size(), scales[0]);
  const auto is_valid = [&](double scale) {
    return std::isfinite(scale) && (scale > 0 || (scale == 0 && !size.values.empty()));
  };
  if (std::ssize(scales) != op.rank || !std::ranges::all_of(scales, is_valid)) {
    fail("{}: give a size, or a positive scale factor for all or each of the {} spatial axes",
         kInterpolate, op.rank);
  }
  Shape counts = size.values;
  for (int axis = 0; size.values.empty() && axis < op.rank; ++axis) {
    counts.push_back(scaled_size(x.size(2 + axis), scales[axis]));
  }
  counts = op.each_axis("size", counts, 1);
  Tensor y = op.with_elements(x);
  if (how == Mode::Area) {
    return std::array{adaptive_avg_pool1d, adaptive_avg_pool2d, adaptive_avg_pool3d}[op.rank - 1](
        y, counts);
  }
  y = api::widen(y, y.dtype());
  // Pixels of the last axis are read one by one, so it goes where the image has the fewest rows.
  std::vector<int> axes = graph::first_axes(op.rank);
  if (graph::size_hint(counts[0]) >= graph::size_hint(x.size(2))) {
    std::ranges::reverse(axes);
  }
  for (const int axis : axes) {
    y = resized({y, 2 + axis, x.size(2 + axis), counts[axis], scales[axis], align_corners}, how,
                antialias);
  }
  return y.to(x.dtype());
}

}  // namespace frit
