#include "schedule/gpu/activation.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <functional>
#include <numbers>
#include <utility>

namespace frit::schedule::gpu {
namespace {

using graph::Op;

/// The coefficients of 1, x, x^2 and x^3.
using Cubic = std::array<double, 4>;

constexpr Cubic kOne{1};
constexpr Cubic kX{0, 1};
constexpr double kSlope = std::numbers::sqrt2 * std::numbers::inv_sqrtpi;
constexpr Cubic kU{0, kSlope, 0, kSlope * 0.044715};

/// A step as a function of x: a cubic times one of these. The gate is sigmoid(2u).
enum class Form : uint8_t { Other, Polynomial, Exp, Tanh, OverGate, Gated };
struct Function {
  Form form = Form::Other;
  Cubic factor = kOne;
};

/// Whether a is `scale` times b, but for the rounding of a few float32 constants.
bool is_near(const Cubic& a, const Cubic& b, double scale) {
  return std::ranges::equal(a, b, [&](double own, double wanted) {
    return std::abs(own - wanted * scale) <= 0x1p-22 * std::abs(wanted * scale);
  });
}

bool is_number(const Function& f) {
  return f.form == Form::Polynomial && f.factor == Cubic{f.factor[0]};
}

Function product_of(const Function& a, const Function& b) {
  const auto& [plain, other] = a.form == Form::Polynomial ? std::pair(a, b) : std::pair(b, a);
  Function product{plain.form == Form::Polynomial ? other.form : Form::Other, {}};
  for (size_t i = 0; i < kOne.size(); ++i) {
    for (size_t j = 0; j < kOne.size(); ++j) {
      if (i + j < kOne.size()) {
        product.factor[i + j] += a.factor[i] * b.factor[j];
      } else if (a.factor[i] * b.factor[j] != 0) {
        return {};
      }
    }
  }
  return product;
}

/// Terms of one power might cancel, which the algebra would hide.
Function sum_of(const Function& a, const Function& b) {
  const auto& [plain, other] = a.form == Form::Polynomial ? std::pair(a, b) : std::pair(b, a);
  if (plain.form != Form::Polynomial) {
    return {};
  }
  Cubic sum{};
  std::ranges::transform(a.factor, b.factor, sum.begin(), std::plus());
  if (other.form == Form::Polynomial) {
    const auto is_apart = [](double x, double y) { return x == 0 || y == 0; };
    return {std::ranges::equal(a.factor, b.factor, is_apart) ? other.form : Form::Other, sum};
  }
  if (a.factor != b.factor) {
    return {};
  }
  return other.form == Form::Exp    ? Function{Form::OverGate, a.factor}
         : other.form == Form::Tanh ? Function{Form::Gated, sum}
                                    : Function();
}

Function function_of(const Expr& expr, const std::vector<Function>& steps) {
  if (expr.kind == Expr::Kind::Constant) {
    // A huge or tiny one could overflow on the way.
    const double number = graph::from_bits(expr.bits, expr.dtype).to<double>();
    const bool is_moderate = std::abs(number) >= 0x1p-6 && std::abs(number) <= 2;
    return {is_moderate ? Form::Polynomial : Form::Other, {number}};
  }
  if (expr.kind != Expr::Kind::Apply) {
    return {};
  }
  const Function& a = steps[expr.operands.front()];
  const Function& b = steps[expr.operands.back()];
  const bool is_plain = a.form == Form::Polynomial;
  switch (expr.op) {
    case Op::Add:
      return sum_of(a, b);
    case Op::Mul:
      return product_of(a, b);
    case Op::Neg:
      return product_of(a, {Form::Polynomial, {-1}});
    case Op::Div:
      return is_number(b) ? product_of(a, {Form::Polynomial, {1 / b.factor[0]}})
             : b.form == Form::OverGate && b.factor == kOne ? product_of(a, {Form::Gated})
                                                            : Function();
    case Op::Exp:
      return {is_plain && is_near(a.factor, kU, -2) ? Form::Exp : Form::Other};
    case Op::Tanh:
      return {is_plain && is_near(a.factor, kU, 1) ? Form::Tanh : Form::Other};
    default:
      return {};
  }
}

}  // namespace

std::optional<Activation> as_activation(const LoopNest& map, int product) {
  if (!map.is<Map>() || !map.checks.empty()) {
    return std::nullopt;
  }
  std::vector<Function> steps;
  for (const Expr& expr : map.body.exprs) {
    const bool is_x = expr.loads(product) && expr.index == map.positions() && expr.guard.empty();
    if (is_x && map.body.size() == 1) {
      return Activation::None;
    }
    steps.push_back(expr.dtype != DType::Float32 ? Function()
                    : is_x                       ? Function{Form::Polynomial, kX}
                                                 : function_of(expr, steps));
    // More than x times the gate could overflow where the library's result does not.
    if (steps.back().form == Form::Gated && std::abs(steps.back().factor[1]) > 1) {
      return std::nullopt;
    }
  }
  const Function& result = steps[map.results[0]];
  return result.form == Form::Gated && is_near(result.factor, kX, 1)
             ? std::optional(Activation::TanhGelu)
             : std::nullopt;
}

}  // namespace frit::schedule::gpu
