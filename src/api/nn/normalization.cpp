#include "frit/ops/normalization.h"

#include <algorithm>
#include <limits>

#include "api/nn/layer.h"
#include "api/transforms/gradient.h"
#include "frit/ops/backward.h"
#include "frit/ops/elementwise.h"
#include "frit/ops/reduction.h"

namespace frit {
namespace {

using MaybeTensor = std::optional<Tensor>;

Tensor widened_input(std::string_view op, const Tensor& x) {
  api::require_floating(op, "input", x);
  return api::widen(x, x.dtype());
}

/// What tells one norm from another. It sees its input in the shape `view`.
struct Norm {
  std::string_view op;
  Shape view;
  /// The axes of the view that are normalized, and those along which the weight and bias repeat.
  std::vector<int> axes;
  std::vector<int> shared_axes;
  /// The shapes that the caller sees.
  Shape parameter_shape;
  Shape moment_shape;

  Shape view_without(const std::vector<int>& reduced) const {
    Shape shape = view;
    for (const int axis : reduced) {
      shape[axis] = 1;
    }
    return shape;
  }

  // These give an operand in the dtype of x, and in a shape that broadcasts to the view.

  Tensor parameter(std::string_view role, const Tensor& values, const Tensor& x) const {
    api::require_shape(op, role, values, parameter_shape);
    return reshape(values.to(x.dtype()), view_without(shared_axes));
  }

  Tensor moment(std::string_view role, const Tensor& values, const Tensor& x) const {
    api::require_shape(op, role, values, moment_shape);
    return reshape(values.to(x.dtype()), view_without(axes));
  }

  Tensor input(const Tensor& x) const { return reshape(widened_input(op, x), view); }

  Tensor affine(Tensor x, const MaybeTensor& weight, const MaybeTensor& bias = {}) const {
    x = weight ? x * parameter("weight", *weight, x) : x;
    return bias ? x + parameter("bias", *bias, x) : x;
  }
};

Norm over_last_axes(std::string_view op, const Tensor& x, const Shape& shape) {
  if (shape.empty() || shape.rank() > x.ndim() ||
      !std::equal(shape.rbegin(), shape.rend(), x.shape().rbegin())) {
    fail("{}: the normalized shape {} must be one or more of the last sizes of the input {}", op,
         shape, x.shape());
  }
  const std::vector<int> all = graph::first_axes(x.ndim());
  const auto first = all.end() - shape.rank();
  Norm norm{op, x.shape(), {first, all.end()}, {all.begin(), first}, shape};
  norm.moment_shape = norm.view_without(norm.axes);
  return norm;
}

Shape last_size(std::string_view op, const Tensor& x) {
  return {x.size(graph::normalize_axis(op, -1, x.shape()))};
}

Dim channels_of(std::string_view op, const Tensor& x) {
  if (x.ndim() < 2) {
    fail("{}: the input must be [N, C, ...], not {}", op, x.shape());
  }
  return x.size(1);
}

Norm over_groups(const Tensor& x, const Dim& groups) {
  const std::string_view op = "group_norm";
  const Dim channels = channels_of(op, x);
  if (api::surely_less(groups, 1) || !graph::may_equal(channels % groups, 0)) {
    fail("{}: the {} channels of {} do not split into {} groups", op, channels, x.shape(), groups);
  }
  const Dim pixels = Shape(x.shape().begin() + 2, x.shape().end()).numel();
  const Shape view{x.size(0), groups, channels / groups, pixels};
  return {op, view, {2, 3}, {0, 3}, {channels}, {x.size(0), groups}};
}

Norm over_batch(const Tensor& x) {
  const std::string_view op = "batch_norm";
  const Dim channels = channels_of(op, x);
  std::vector<int> others = graph::first_axes(x.ndim());
  std::erase(others, 1);
  return {op, x.shape(), others, others, {channels}, {channels}};
}

/// The gradient of standardized values, less what would only move the mean or the variance.
Tensor without_moments(const Tensor& grad, const Tensor& standard, const Axes& axes) {
  const Tensor along_values = mean(grad * standard, axes, true);
  return grad - mean(grad, axes, true) - standard * along_values;
}

/// With `follows_x` the moments are those of x, and otherwise constants.
std::vector<Tensor> backward(const Norm& norm, const Tensor& grad, const Tensor& x,
                             const Tensor& mean, const Tensor& inverse_deviation,
                             const MaybeTensor& weight, bool follows_x = true) {
  api::require_shape(norm.op, "gradient", grad, x.shape());
  const Tensor wide = norm.input(x);
  const Tensor g = norm.input(grad);
  const Tensor scale = norm.moment("inverse deviation", inverse_deviation, wide);
  const Tensor centre = norm.moment("mean", mean, wide);
  const bool is_by_channel = norm.axes == norm.shared_axes;
  // As a difference, batch norm's would be shared with a recomputed forward pass, and then stored.
  const Tensor standard = (is_by_channel ? wide + -centre : wide - centre) * scale;
  const auto through_moments = [&](const Tensor& t) {
    return follows_x ? without_moments(t, standard, norm.axes) : t;
  };
  // A weight that is constant along the axes is applied last, so that all three share two sums.
  const Tensor of_x = is_by_channel ? through_moments(g) * norm.affine(scale, weight)
                                    : through_moments(norm.affine(g, weight)) * scale;
  return {reshape(of_x, x.shape()),
          reshape(sum(g * standard, norm.shared_axes), norm.parameter_shape),
          reshape(sum(g, norm.shared_axes), norm.parameter_shape)};
}

Normalized forward(const Norm& norm, const Tensor& x, const MaybeTensor& weight,
                   const MaybeTensor& bias, double eps) {
  const Tensor wide = norm.input(x);
  const Tensor centre = mean(wide, norm.axes, true);
  const Tensor centered = wide - centre;
  const Tensor variance = mean(centered * centered, norm.axes, true);
  const Tensor scale = rsqrt(variance + eps);
  Normalized result{reshape(norm.affine(centered * scale, weight, bias), x.shape()),
                    reshape(centre, norm.moment_shape), reshape(variance, norm.moment_shape),
                    reshape(scale, norm.moment_shape)};
  const auto rule = [=](const Tensor& g, const Tensor& /*y*/) {
    return backward(norm, g, x, result.mean, result.inverse_deviation, weight);
  };
  // An operand that is absent leaves its gradient to a constant.
  const Tensor none = api::widen(0, x.dtype());
  result.output =
      api::with_gradients(result.output, {x, weight.value_or(none), bias.value_or(none)}, rule)
          .to(x.dtype());
  return result;
}

}  // namespace

Normalized native_layer_norm(const Tensor& x, const Shape& normalized_shape,
                             const MaybeTensor& weight, const MaybeTensor& bias, double eps) {
  return forward(over_last_axes("layer_norm", x, normalized_shape), x, weight, bias, eps);
}

Normalized native_group_norm(const Tensor& x, const Dim& groups, const MaybeTensor& weight,
                             const MaybeTensor& bias, double eps) {
  return forward(over_groups(x, groups), x, weight, bias, eps);
}

Normalized native_batch_norm(const Tensor& x, const MaybeTensor& mean, const MaybeTensor& variance,
                             const MaybeTensor& weight, const MaybeTensor& bias, double eps) {
  const Norm norm = over_batch(x);
  if (!mean && !variance) {
    return forward(norm, x, weight, bias, eps);
  }
  if (!mean || !variance) {
    fail("{}: give both the mean and the variance, or neither for those of the batch", norm.op);
  }
  const Tensor wide = norm.input(x);
  const Tensor centre = norm.moment("mean", *mean, wide);
  const Tensor spread = norm.moment("variance", *variance, wide);
  const Tensor inverse_deviation = rsqrt(spread + eps);
  // Folding the four vectors into two leaves one multiply-add for each element. The gradient of
  // that form would cancel.
  const Tensor scale = norm.affine(inverse_deviation, weight);
  const Tensor y = api::differentiated_as(
      wide * scale + norm.affine(-centre * scale, {}, bias),
      [&] { return norm.affine((wide - centre) * inverse_deviation, weight, bias); });
  return {y.to(x.dtype()), flatten(centre), flatten(spread), flatten(inverse_deviation)};
}

std::vector<Tensor> layer_norm_backward(const Tensor& grad, const Tensor& x,
                                        const Shape& normalized_shape, const Tensor& mean,
                                        const Tensor& inverse_deviation,
                                        const MaybeTensor& weight) {
  return backward(over_last_axes("layer_norm", x, normalized_shape), grad, x, mean,
                  inverse_deviation, weight);
}

std::vector<Tensor> group_norm_backward(const Tensor& grad, const Tensor& x, const Dim& groups,
                                        const Tensor& mean, const Tensor& inverse_deviation,
                                        const MaybeTensor& weight) {
  return backward(over_groups(x, groups), grad, x, mean, inverse_deviation, weight);
}

std::vector<Tensor> batch_norm_backward(const Tensor& grad, const Tensor& x, bool training,
                                        const Tensor& mean, const Tensor& inverse_deviation,
                                        const MaybeTensor& weight) {
  return backward(over_batch(x), grad, x, mean, inverse_deviation, weight, training);
}

Tensor layer_norm(const Tensor& x, const Shape& normalized_shape, const MaybeTensor& weight,
                  const MaybeTensor& bias, double eps) {
  return native_layer_norm(x, normalized_shape, weight, bias, eps).output;
}

Tensor layer_norm(const Tensor& x, const MaybeTensor& weight, const MaybeTensor& bias, double eps) {
  return layer_norm(x, last_size("layer_norm", x), weight, bias, eps);
}

Tensor group_norm(const Tensor& x, int64_t groups, const MaybeTensor& weight,
                  const MaybeTensor& bias, double eps) {
  return native_group_norm(x, groups, weight, bias, eps).output;
}

Tensor batch_norm(const Tensor& x, const MaybeTensor& mean, const MaybeTensor& variance,
                  const MaybeTensor& weight, const MaybeTensor& bias, double eps) {
  return native_batch_norm(x, mean, variance, weight, bias, eps).output;
}

Tensor rms_norm(const Tensor& x, const Shape& normalized_shape, const MaybeTensor& weight,
                std::optional<double> eps) {
  const Norm norm = over_last_axes("rms_norm", x, normalized_shape);
  const double epsilon = x.dtype() == DType::Float64 ? std::numeric_limits<double>::epsilon()
                                                     : std::numeric_limits<float>::epsilon();
  const Tensor wide = norm.input(x);
  const Tensor scale = rsqrt(mean(wide * wide, norm.axes, true) + eps.value_or(epsilon));
  return norm.affine(wide * scale, weight).to(x.dtype());
}

Tensor rms_norm(const Tensor& x, const MaybeTensor& weight, std::optional<double> eps) {
  return rms_norm(x, last_size("rms_norm", x), weight, eps);
}

Tensor normalize(const Tensor& x, double p, int axis, double eps) {
  const std::string_view op = "normalize";
  axis = graph::normalize_axis(op, axis, x.shape());
  const Tensor wide = widened_input(op, x);
  return (wide / maximum(vector_norm(wide, p, axis, true), eps)).to(x.dtype());
}

}  // namespace frit
