#include "frit/ops/activation.h"

#include <limits>
#include <numbers>

#include "api/nn/layer.h"
#include "api/ops/primitive.h"
#include "api/transforms/gradient.h"
#include "frit/ops/elementwise.h"
#include "frit/ops/reduction.h"

namespace frit {
namespace {

using api::floating;
using In = const Tensor&;

/// x less its largest value along the axis, whose exponential cannot overflow.
Tensor shifted(std::string_view op, const Tensor& x, int axis) {
  const bool is_own_peak = api::is_implied_axis(axis, x.shape());
  return x - (is_own_peak ? x : api::peak_along(x, graph::normalize_axis(op, axis, x.shape())));
}

/// 1 / (1 + exp(u)). The gradient of that formula would be 0 * inf for a large u.
Tensor gate(const Tensor& u) {
  return api::with_gradient(reciprocal(exp(u) + 1), u,
                            [](In g, In /*u*/, In y) { return g * (y * (y - 1)); });
}

/// x * gate(u), for u = exponent(x), where slope(x) is x times the derivative of u.
Tensor gated(const Tensor& x, Tensor (*exponent)(In), Tensor (*slope)(In)) {
  return api::with_gradient(x / (exp(exponent(x)) + 1), x, [=](In g, In t, In /*y*/) {
    const Tensor share = gate(exponent(t));
    return g * (share * ((share - 1) * slope(t) + 1));
  });
}

}  // namespace

Tensor relu(const Tensor& x) {
  return api::with_gradient(masked_fill(x, x < 0, 0), x,
                            [](In g, In /*x*/, In y) { return where(y <= 0, 0, g); });
}

Tensor leaky_relu(const Tensor& x, double negative_slope) {
  return floating(x,
                  [&](const Tensor& wide) { return where(wide > 0, wide, wide * negative_slope); });
}

Tensor gelu(const Tensor& x, std::string_view approximate) {
  if (approximate == "none") {
    return floating(x, [](const Tensor& wide) {
      return wide * 0.5 * (erf(wide * (std::numbers::sqrt2 / 2)) + 1);
    });
  }
  if (approximate != "tanh") {
    fail(R"(gelu: the approximation is "none" or "tanh", not "{}")", approximate);
  }
  // With u = sqrt(2 / pi) * (x + 0.044715 * x^3) it is x * (1 + tanh(u)) / 2. That equals
  // x / (1 + exp(-2 * u)), which is cheaper and does not cancel for negative x.
  static constexpr double kLinear = -2 * std::numbers::sqrt2 * std::numbers::inv_sqrtpi;
  static constexpr double kCubic = kLinear * 0.044715;
  return floating(x, [&](const Tensor& wide) {
    return gated(
        wide, [](In t) { return t * (t * t * kCubic + kLinear); },
        [](In t) { return t * (t * t * (3 * kCubic) + kLinear); });
  });
}

Tensor sigmoid(const Tensor& x) {
  return floating(x, [](const Tensor& wide) { return gate(-wide); });
}

Tensor silu(const Tensor& x) {
  return floating(x, [](const Tensor& wide) { return gated(wide, neg, neg); });
}

Tensor softplus(const Tensor& x, double beta, double threshold) {
  return floating(x, [&](const Tensor& wide) {
    const Tensor scaled = wide * beta;
    const Tensor smooth = api::with_gradient(log1p(exp(scaled)), scaled,
                                             [](In g, In t, In /*y*/) { return g * sigmoid(t); });
    return where(scaled > threshold, wide, smooth / beta);
  });
}

Tensor elu(const Tensor& x, double alpha, double scale, double input_scale) {
  return floating(x, [&](const Tensor& wide) {
    const auto below = [&](In t) { return expm1(t * input_scale) * (alpha * scale); };
    return api::differentiated_as(where(wide < 0, below(wide), wide * scale), [&] {
      // The side that is not taken must not overflow, since its gradient is multiplied by zero.
      return where(wide > 0, wide * scale, below(where(wide > 0, 0, wide)));
    });
  });
}

Tensor hardsigmoid(const Tensor& x) {
  return floating(x, [](const Tensor& wide) { return clamp(wide + 3, 0, 6) / 6; });
}

Tensor hardswish(const Tensor& x) {
  return floating(x, [](const Tensor& wide) { return wide * hardsigmoid(wide); });
}

Tensor softmax(const Tensor& x, int axis) {
  return floating(x, [&](const Tensor& wide) {
    const Tensor weights = exp(shifted("softmax", wide, axis));
    return weights * reciprocal(sum(weights, axis, true));
  });
}

Tensor log_softmax(const Tensor& x, int axis) {
  return floating(x, [&](const Tensor& wide) {
    const Tensor logits = shifted("log_softmax", wide, axis);
    return logits - log(sum(exp(logits), axis, true));
  });
}

api::Exponentials api::masked_exponentials(const Tensor& x, int axis) {
  const Tensor peak = peak_along(x, axis);
  const Tensor shift = where(peak == -std::numeric_limits<double>::infinity(), 0, peak);
  const Tensor weights = exp(x - shift);
  // A row's peak has weight 1, so only a row with no weight at all sums to less.
  Tensor total = sum(weights, axis, true);
  return {weights, differentiated_as(maximum(total, 1), [&] { return total; }), shift};
}

Tensor safe_softmax(const Tensor& x, int axis) {
  const Tensor rows = api::is_implied_axis(axis, x.shape()) ? flatten(x) : x;
  axis = graph::normalize_axis("safe_softmax", axis, rows.shape());
  return floating(rows, [&](const Tensor& wide) {
    const api::Exponentials parts = api::masked_exponentials(wide, axis);
    return reshape(parts.weights * reciprocal(parts.total), x.shape());
  });
}

}  // namespace frit
