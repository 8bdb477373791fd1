/// Resize, which takes one axis at a time, and grids. Coordinates are float32, as in ONNX Runtime.

#include "frit/ops/resampling.h"
#include <algorithm>
#include <array>
#include <cmath>
#include "api/nn/cubic.h"
#include "api/onnx/call.h"
#include "api/ops/primitive.h"
#include "frit/ops/creation.h"
#include "frit/ops/indexing.h"
#include "frit/ops/linalg.h"
#include "frit/ops/reduction.h"
#include "frit/ops/shape.h"

namespace frit::api::onnx {
namespace {

enum class Filter : uint8_t { Nearest, Linear, Cubic };
enum class Mapping : uint8_t { HalfPixel, PyTorch, Symmetric, Asymmetric, Corners, Crop };
enum class Rounding : uint8_t { HalfDown, HalfUp, Down, Up };

/// Wider filters would be spelled out in too many ops.
constexpr double kMostTaps = 256;

struct Resizing {
  int axis = 0;
  Dim size;
  /// Unless it follows from symbolic sizes.
  std::optional<float> scale;
  /// The part of the axis that is cropped, from 0 to 1.
  double first = 0;
  double last = 1;
};

Tensor as_float(const Dim& size) { return tensor(size).to(DType::Float32); }

class Resizer {
 public:
  explicit Resizer(const Call& c)
      : call_(c),
        is_old_(c.node.opset < 11),
        filter_(static_cast<Filter>(c.choice("mode", {"nearest", "linear", "cubic"}))),
        mapping_(is_old_ ? Mapping::Asymmetric
                         : static_cast<Mapping>(
                               c.choice("coordinate_transformation_mode",
                                        {"half_pixel", "pytorch_half_pixel", "half_pixel_symmetric",
                                         "asymmetric", "align_corners", "tf_crop_and_resize"}))),
        rounding_(is_old_ ? Rounding::Down
                          : static_cast<Rounding>(c.choice(
                                "nearest_mode",
                                {"round_prefer_floor", "round_prefer_ceil", "floor", "ceil"}))) {}

  Tensor apply(Tensor x, const std::vector<Resizing>& all) const {
    const DType dtype = x.dtype();
    Tensor is_outside = zeros({}, DType::Bool);
    for (const Resizing& each : all) {
      const Dim extent = x.size(each.axis);
      if (each.size == extent && each.scale.value_or(1) == 1 &&
          (mapping_ != Mapping::Crop || (each.first == 0 && each.last == 1))) {
        continue;
      }
      const Tensor place = places(each, extent, x.ndim());
      is_outside = is_outside || place < 0 || place > extent - 1;
      x = filter_ == Filter::Nearest ? nearest(x, each, place) : filtered(x, each, place);
    }
    if (is_integer(dtype) && is_floating(x.dtype())) {  // ONNX Runtime truncates plain linear ones.
      x = filter_ == Filter::Linear && !call_.flag("antialias") ? x : round(x);
      x = dtype == DType::UInt8 ? clamp(x, 0, 255) : dtype == DType::Int8 ? clamp(x, -128, 127) : x;
    }
    return (mapping_ == Mapping::Crop ? where(is_outside, call_.number("extrapolation_value", 0), x)
                                      : x)
        .to(dtype);
  }

 private:
  /// Where each result lies in the input.
  Tensor places(const Resizing& each, const Dim& extent, int rank) const {
    const Tensor at = positions(each.size, rank - 1 - each.axis).to(DType::Float32);
    const Tensor size = as_float(each.size);
    const Tensor length = as_float(extent);
    const Tensor scale = each.scale ? full({}, *each.scale) : size / length;
    Tensor centred = (at + 0.5) / scale - 0.5;
    const Tensor spread =
        at * (each.last - each.first) * (length - 1) / (size - 1) + (length - 1) * each.first;
    switch (mapping_) {
      case Mapping::PyTorch:
        return where(size > 1, centred, 0);
      case Mapping::Symmetric:
        return centred + length / 2 * (1 - size / (scale * length));
      case Mapping::Asymmetric:
        return at / scale;
      case Mapping::Corners:
        return where(size > 1, at * (length - 1) / (size - 1), 0);
      case Mapping::Crop:
        return where(size > 1, spread, (length - 1) * ((each.first + each.last) / 2));
      default:
        return centred;
    }
  }

  static Tensor at(const Tensor& x, int axis, const Tensor& place) {
    return take(x, flatten(clamp(place.to(DType::Int64), 0, x.size(axis) - 1)), axis);
  }

  Tensor nearest(const Tensor& x, const Resizing& each, const Tensor& place) const {
    const bool repeats = mapping_ == Mapping::Asymmetric
                             ? rounding_ == Rounding::Down
                             : mapping_ <= Mapping::Symmetric && rounding_ <= Rounding::HalfUp;
    const std::optional<Dim> copies = graph::exact_quotient(each.size, max(x.size(each.axis), 1));
    if (repeats && copies && copies->is_constant() &&
        each.scale == static_cast<float>(copies->value())) {
      return repeat_interleave(x, *copies, each.axis);
    }
    return at(x, each.axis,
              rounding_ == Rounding::HalfDown ? ceil(place - 0.5)
              : rounding_ == Rounding::HalfUp ? floor(place + 0.5)
              : rounding_ == Rounding::Down   ? floor(place)
                                              : ceil(place));
  }

  Tensor filtered(const Tensor& x, const Resizing& each, const Tensor& place) const {
    const bool is_widened = call_.flag("antialias");
    const Dim extent = x.size(each.axis);
    const double scale =
        !is_widened ? 1
                    : std::min(1.0, each.scale ? *each.scale
                                               : static_cast<double>(call_.guards.pin(each.size)) /
                                                     static_cast<double>(call_.guards.pin(extent)));
    const double reach = std::ceil((filter_ == Filter::Cubic ? 2 : 1) / scale);
    if (!(2 * reach <= kMostTaps)) {
      fail("antialiasing over more than {} elements is not supported", kMostTaps);
    }
    const CubicFilter cubic{call_.number("cubic_coeff_a", -0.75)};
    const DType wide = promote_types(x.dtype(), DType::Float32);
    Tensor total;
    Tensor weights;
    for (auto tap = static_cast<int>(1 - reach); tap <= reach; ++tap) {
      const Tensor neighbour = floor(place) + tap;
      const Tensor distance = abs(place - neighbour) * scale;
      Tensor weight = filter_ == Filter::Linear
                          ? maximum(1 - distance, 0)
                          : where(distance <= 1, cubic.near(distance),
                                  where(distance < 2, cubic.far(distance), 0));
      weight = call_.flag("exclude_outside")
                   ? where(neighbour >= 0 && neighbour < extent, weight, 0)
                   : weight;
      const Tensor term = at(x, each.axis, neighbour).to(wide) * weight;
      total = total.defined() ? total + term : term;
      weights = weights.defined() ? weights + weight : weight;
    }
    return is_widened || call_.flag("exclude_outside") ? total / weights : total;
  }

  const Call& call_;
  bool is_old_;
  Filter filter_;
  Mapping mapping_;
  Rounding rounding_;
};

std::vector<Resizing> by_scales(Call& c, const std::vector<int>& axes, size_t input) {
  const std::vector<double> scales =
      c.has("scales") ? c.attribute<std::vector<double>>("scales") : c.numbers(input);
  if (scales.size() != axes.size() ||
      !std::ranges::all_of(scales, [](double scale) { return scale > 0 && scale < INT32_MAX; })) {
    fail("it takes a positive scale for each of {} axes, not [{}]", axes.size(),
         fmt::join(scales, ", "));
  }
  std::vector<Resizing> all;
  for (const int axis : axes) {
    const auto scale = static_cast<float>(scales[all.size()]);
    const Dim extent = c[0].size(axis);
    const Dim size =
        scale == std::floor(scale) ? extent * static_cast<int64_t>(scale)
        : extent.is_constant()
            ? Dim(static_cast<int64_t>(std::min(static_cast<float>(extent.value()) * scale, 1e18F)))
            : c.sizes(as_float(extent) * scale)[0];
    all.push_back({axis, size, scale});
  }
  return all;
}

std::vector<Resizing> by_sizes(Call& c, const std::vector<int>& axes) {
  const Shape sizes = c.sizes(3);
  if (sizes.size() != axes.size()) {
    fail("it takes a size for each of {} axes, not {}", axes.size(), sizes);
  }
  const int policy = c.choice("keep_aspect_ratio_policy", {"stretch", "not_larger", "not_smaller"});
  std::vector<Resizing> all;
  std::vector<double> ratios;
  for (const int axis : axes) {
    const Dim& size = sizes[all.size()];
    const Dim extent = c[0].size(axis);
    if (extent == 0 && size != 0) {
      fail("axis {} of {} is empty", axis, c[0].shape());
    }
    const std::optional<Dim> copies = graph::exact_quotient(size, max(extent, 1));
    all.push_back({axis, size,
                   copies && copies->is_constant() && extent != 0
                       ? std::optional(static_cast<float>(copies->value()))
                       : std::nullopt});
    if (policy != 0) {
      ratios.push_back(static_cast<double>(c.guards.pin(size)) /
                       static_cast<double>(c.guards.pin(max(extent, 1))));
    }
  }
  for (Resizing& each : policy == 0 ? std::span<Resizing>() : all) {
    const double scale = policy == 1 ? std::ranges::min(ratios) : std::ranges::max(ratios);
    each = {each.axis,
            std::llround(scale * static_cast<double>(c.guards.pin(c[0].size(each.axis)))),
            static_cast<float>(scale)};
  }
  return all;
}

Results resize(Call& c) {
  const bool is_old = c.node.opset < 11;
  const std::vector<int> axes = c.axes(4, c[0].ndim());
  std::vector<Resizing> all =
      c.has(3) && c[3].numel() != 0 ? by_sizes(c, axes) : by_scales(c, axes, is_old ? 1 : 2);
  if (c.text("coordinate_transformation_mode", "") == "tf_crop_and_resize") {
    const std::vector<double> region = c.numbers(1);
    if (region.size() != 2 * all.size() || !c.has(3)) {
      fail("cropping takes sizes, and two bounds for each axis");
    }
    for (size_t index = 0; index < all.size(); ++index) {
      all[index].first = region[index];
      all[index].last = region[index + all.size()];
    }
  }
  return Resizer(c).apply(c[0], all);
}

Results sample_grid(Call& c) {
  if (c[0].ndim() != 4) {
    fail("{} spatial axes are not supported, only two", c[0].ndim() - 2);
  }
  constexpr std::array kModes{"bilinear", "bilinear", "nearest", "bicubic", "bicubic"};
  return grid_sample(
      c[0], c[1].to(c[0].dtype()),
      kModes[c.choice("mode", {"linear", "bilinear", "nearest", "cubic", "bicubic"})],
      c.text("padding_mode", "zeros"), c.flag("align_corners"));
}

Results affine_grid(Call& c) {
  const Shape size = c.sizes(1);
  const Shape spatial(size.begin() + std::min(2, size.rank()), size.end());
  std::vector<Tensor> coordinates{ones(spatial, c[0].dtype())};
  for (int axis = 0; axis < spatial.rank(); ++axis) {
    const Tensor at = positions(spatial[axis], spatial.rank() - 1 - axis).to(c[0].dtype());
    const Tensor place =
        c.flag("align_corners") ? 2 * at / max(spatial[axis] - 1, 1) : (2 * at + 1) / spatial[axis];
    coordinates.insert(coordinates.begin(), expand(place - 1, spatial));
  }
  return einsum("...k,njk->n...j", stack(coordinates, -1), c[0]);
}

constexpr auto kOps = std::to_array<Op>({
    {"Resize", resize,
     "antialias axes coordinate_transformation_mode cubic_coeff_a exclude_outside "
     "extrapolation_value keep_aspect_ratio_policy mode nearest_mode"},
    {"Upsample", resize, "mode scales"},
    {"GridSample", sample_grid, "align_corners mode padding_mode"},
    {"AffineGrid", affine_grid, "align_corners"},
});

}  // namespace

std::span<const Op> resampling_ops() { return kOps; }

}  // namespace frit::api::onnx
