#include <array>

#include "api/nn/cubic.h"
#include "api/nn/layer.h"
#include "api/ops/primitive.h"
#include "frit/ops/indexing.h"
#include "frit/ops/resampling.h"

namespace frit {
namespace {

enum class Mode : uint8_t { Bilinear, Nearest, Bicubic };
constexpr std::array<std::string_view, 3> kModes{"bilinear", "nearest", "bicubic"};

enum class Padding : uint8_t { Zeros, Border, Reflection };
constexpr std::array<std::string_view, 3> kPaddings{"zeros", "border", "reflection"};

/// One of the pixels that each point reads along an axis.
struct Tap {
  Tensor index;
  Tensor is_inside;
  Tensor weight;
};

struct Sampler {
  Mode mode;
  Padding padding;
  bool align_corners;

  /// The position whose value the padding repeats at this one. NaN then counts as 0.
  Tensor padded(Tensor at, const Tensor& size) const {
    if (padding == Padding::Reflection) {
      const double edge = align_corners ? 0 : -0.5;
      const Tensor period = (align_corners ? size - 1 : size) * 2;
      const Tensor distance = abs(at - edge);
      const Tensor within = distance - trunc(detach(distance) / period) * period;
      at = minimum(within, period - within) + edge;
    }
    return padding == Padding::Zeros ? at : where(at > 0, where(at < size - 1, at, size - 1), 0);
  }

  std::vector<Tap> taps(const Tensor& points, const Dim& extent) const {
    const Tensor size = api::widen(extent, points.dtype());
    const auto tap = [&](const Tensor& pixel, const Tensor& weight) {
      return Tap{clamp(pixel.to(DType::Int64), 0, extent - 1), (pixel >= 0) & (pixel < size),
                 weight};
    };
    Tensor at = align_corners ? (points + 1) * ((size - 1) / 2) : (points + 1) * (size / 2) - 0.5;
    if (mode == Mode::Nearest) {
      return {tap(round(padded(at, size)), api::widen(1, at.dtype()))};
    }
    if (mode == Mode::Bilinear) {
      at = padded(at, size);
      const Tensor low = floor(at);
      return {tap(low, 1 - (at - low)), tap(low + 1, at - low)};
    }
    const Tensor low = floor(at);
    std::vector<Tap> all;
    for (const int step : {-1, 0, 1, 2}) {
      all.push_back(tap(padded(low + step, size), api::CubicFilter().weight(at - low, step)));
    }
    return all;
  }
};

}  // namespace

Tensor grid_sample(const Tensor& x, const Tensor& grid, std::string_view mode,
                   std::string_view padding_mode, bool align_corners) {
  const std::string_view op = "grid_sample";
  api::require_floating(op, "input", x);
  if (x.ndim() != 4 || grid.ndim() != 4 || !api::can_pair(grid.size(0), x.size(0)) ||
      !api::can_pair(grid.size(3), 2)) {
    fail("{}: the input {} and the grid {} must be [N, C, H, W] and [N, Rows, Columns, 2]", op,
         x.shape(), grid.shape());
  }
  const Sampler sampler{
      static_cast<Mode>(api::choice_of(op, "mode", mode, kModes)),
      static_cast<Padding>(api::choice_of(op, "padding mode", padding_mode, kPaddings)),
      align_corners};
  const Tensor points = unsqueeze(api::widen(grid, x.dtype()), 1);
  const std::vector<Tap> columns = sampler.taps(select(points, -1, 0), x.size(3));
  const Tensor samples = api::positions(x.size(0), 3);
  const Tensor channels = api::positions(x.size(1), 2);
  Tensor total;
  for (const Tap& row : sampler.taps(select(points, -1, 1), x.size(2))) {
    for (const Tap& column : columns) {
      const Tensor pixels = index(x, {samples, channels, row.index, column.index});
      // A select, so that a pixel outside is zero whatever the image holds.
      const Tensor term = where(row.is_inside & column.is_inside, pixels.to(points.dtype()), 0) *
                          (row.weight * column.weight);
      total = total.defined() ? total + term : term;
    }
  }
  return total.to(x.dtype());
}

}  // namespace frit
