#include "frit/ops/normalization.h"

#include <algorithm>
#include <limits>

#include "api/nn/layer.h"
#include "frit/ops/elementwise.h"
#include "frit/ops/reduction.h"

namespace frit {
namespace {

using MaybeTensor = std::optional<Tensor>;

Tensor widened_input(std::string_view op, const Tensor& x) {
  api::require_floating(op, "input", x);
  return api::widen(x, x.dtype());
}

Tensor divide_by_rms(const Tensor& x, const Axes& axes, double eps) {
  return x * rsqrt(mean(x * x, axes, true) + eps);
}

Tensor standardize(const Tensor& x, const Axes& axes, double eps) {
  return divide_by_rms(x - mean(x, axes, true), axes, eps);
}

std::vector<int> axes_from(int first, const Tensor& x) {
  std::vector<int> axes = graph::first_axes(x.ndim());
  axes.erase(axes.begin(), axes.begin() + first);
  return axes;
}

/// The last axes of x, which must have the given shape.
std::vector<int> normalized_axes(std::string_view op, const Tensor& x, const Shape& shape) {
  if (shape.empty() || shape.rank() > x.ndim() ||
      !std::equal(shape.rbegin(), shape.rend(), x.shape().rbegin())) {
    fail("{}: the normalized shape {} must be one or more of the last sizes of the input {}", op,
         shape, x.shape());
  }
  return axes_from(x.ndim() - shape.rank(), x);
}

Shape last_size(std::string_view op, const Tensor& x) {
  return {x.size(graph::normalize_axis(op, -1, x.shape()))};
}

/// x * weight + bias. Both have `shape`, and leave `trailing` axes of x after theirs.
Tensor scale_and_shift(std::string_view op, Tensor x, const MaybeTensor& weight,
                       const MaybeTensor& bias, const Shape& shape, int trailing = 0) {
  if (weight) {
    api::require_shape(op, "weight", *weight, shape);
    x *= api::with_trailing_axes(weight->to(x.dtype()), trailing);
  }
  if (bias) {
    api::require_shape(op, "bias", *bias, shape);
    x += api::with_trailing_axes(bias->to(x.dtype()), trailing);
  }
  return x;
}

Dim channels_of(std::string_view op, const Tensor& x) {
  if (x.ndim() < 2) {
    fail("{}: the input must be [N, C, ...], not {}", op, x.shape());
  }
  return x.size(1);
}

}  // namespace

Tensor layer_norm(const Tensor& x, const Shape& normalized_shape, const MaybeTensor& weight,
                  const MaybeTensor& bias, double eps) {
  const std::string_view op = "layer_norm";
  const Tensor y = standardize(widened_input(op, x), normalized_axes(op, x, normalized_shape), eps);
  return scale_and_shift(op, y, weight, bias, normalized_shape).to(x.dtype());
}

Tensor layer_norm(const Tensor& x, const MaybeTensor& weight, const MaybeTensor& bias, double eps) {
  return layer_norm(x, last_size("layer_norm", x), weight, bias, eps);
}

Tensor rms_norm(const Tensor& x, const Shape& normalized_shape, const MaybeTensor& weight,
                std::optional<double> eps) {
  const std::string_view op = "rms_norm";
  const double epsilon = x.dtype() == DType::Float64 ? std::numeric_limits<double>::epsilon()
                                                     : std::numeric_limits<float>::epsilon();
  const Tensor y = divide_by_rms(widened_input(op, x), normalized_axes(op, x, normalized_shape),
                                 eps.value_or(epsilon));
  return scale_and_shift(op, y, weight, {}, normalized_shape).to(x.dtype());
}

Tensor rms_norm(const Tensor& x, const MaybeTensor& weight, std::optional<double> eps) {
  return rms_norm(x, last_size("rms_norm", x), weight, eps);
}

Tensor group_norm(const Tensor& x, int64_t groups, const MaybeTensor& weight,
                  const MaybeTensor& bias, double eps) {
  const std::string_view op = "group_norm";
  const Dim channels = channels_of(op, x);
  if (groups < 1 || !graph::may_equal(channels % groups, 0)) {
    fail("{}: the {} channels of {} do not split into {} groups", op, channels, x.shape(), groups);
  }
  const Tensor grouped = unflatten(widened_input(op, x), 1, {groups, channels / groups});
  const Tensor y = reshape(standardize(grouped, axes_from(2, grouped), eps), x.shape());
  return scale_and_shift(op, y, weight, bias, {channels}, x.ndim() - 2).to(x.dtype());
}

Tensor batch_norm(const Tensor& x, const MaybeTensor& mean, const MaybeTensor& variance,
                  const MaybeTensor& weight, const MaybeTensor& bias, double eps) {
  const std::string_view op = "batch_norm";
  const Dim channels = channels_of(op, x);
  Tensor y = widened_input(op, x);
  if (mean && variance) {
    y = (y - api::along_axis(op, "mean", *mean, y, 1)) *
        rsqrt(api::along_axis(op, "variance", *variance, y, 1) + eps);
  } else if (mean || variance) {
    fail("{}: give both the mean and the variance, or neither for those of the batch", op);
  } else {
    std::vector<int> others = graph::first_axes(x.ndim());
    std::erase(others, 1);
    y = standardize(y, others, eps);
  }
  return scale_and_shift(op, y, weight, bias, {channels}, x.ndim() - 2).to(x.dtype());
}

Tensor normalize(const Tensor& x, double p, int axis, double eps) {
  const std::string_view op = "normalize";
  axis = graph::normalize_axis(op, axis, x.shape());
  const Tensor wide = widened_input(op, x);
  return (wide / maximum(vector_norm(wide, p, axis, true), eps)).to(x.dtype());
}

}  // namespace frit
