#include "frit/ops/activation.h"

#include <numbers>

#include "api/ops/layer.h"
#include "api/ops/primitive.h"
#include "frit/ops/elementwise.h"
#include "frit/ops/reduction.h"

namespace frit {
namespace {

using api::floating;

/// x less its largest value along the axis, whose exponential cannot overflow.
Tensor shifted(std::string_view op, const Tensor& x, int axis) {
  const bool is_own_peak = api::is_implied_axis(axis, x.shape());
  return x - (is_own_peak ? x : api::peak_along(x, graph::normalize_axis(op, axis, x.shape())));
}

}  // namespace

Tensor relu(const Tensor& x) { return masked_fill(x, x < 0, 0); }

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
  constexpr double kLinear = -2 * std::numbers::sqrt2 * std::numbers::inv_sqrtpi;
  constexpr double kCubic = kLinear * 0.044715;
  return floating(x, [&](const Tensor& wide) {
    return wide / (exp(wide * (wide * wide * kCubic + kLinear)) + 1);
  });
}

Tensor sigmoid(const Tensor& x) {
  return floating(x, [](const Tensor& wide) { return reciprocal(exp(-wide) + 1); });
}

Tensor silu(const Tensor& x) {
  return floating(x, [](const Tensor& wide) { return wide / (exp(-wide) + 1); });
}

Tensor softplus(const Tensor& x, double beta, double threshold) {
  return floating(x, [&](const Tensor& wide) {
    const Tensor scaled = wide * beta;
    return where(scaled > threshold, wide, log1p(exp(scaled)) / beta);
  });
}

Tensor elu(const Tensor& x, double alpha) {
  return floating(x,
                  [&](const Tensor& wide) { return where(wide > 0, wide, expm1(wide) * alpha); });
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

}  // namespace frit
