#include <array>
#include <limits>
#include <numbers>

#include "graph/autodiff/rules.h"
#include "graph/ir/fail.h"

namespace frit::graph {
namespace {

using std::numbers::inv_sqrtpi;
using std::numbers::ln10;
using std::numbers::ln2;
using std::numbers::pi;

/// The derivative of lgamma. The recurrence moves x up to where the asymptotic series is exact to
/// float64, and a negative x is reflected first.
Formula digamma(const Formula& x) {
  constexpr int kShift = 10;
  // B(2n) / 2n, from n = 7 down to 1, where B are the Bernoulli numbers.
  constexpr std::array kSeries{1.0 / 12,  -691.0 / 32760, 1.0 / 132, -1.0 / 240,
                               1.0 / 252, -1.0 / 120,     1.0 / 12};
  const Formula is_negative = is_less(x, 0);
  const Formula reflected = select(is_negative, 1 - x, x);
  const Formula far = reflected + kShift;
  const Formula inverse_square = 1 / (far * far);
  Formula series = constant(0, x->dtype);
  for (const double coefficient : kSeries) {
    series = (series + coefficient) * inverse_square;
  }
  Formula value = formula(Op::Log, far) - 0.5 / far - series;
  for (int shift = 0; shift < kShift; ++shift) {
    value = value - 1 / (reflected + shift);
  }
  const Formula fraction = select(is_negative, x - formula(Op::Round, x), 0.25);
  const Formula mirrored = select(is_equal(fraction, 0), std::numeric_limits<double>::quiet_NaN(),
                                  value - pi / formula(Op::Tan, pi * fraction));
  return select(is_negative, mirrored, value);
}

/// Of y = op(x), for the cotangent g.
NodeRef unary_gradient(Op op, const Formula& g, const Formula& x, const Formula& y) {
  switch (op) {
    case Op::Floor:
    case Op::Ceil:
    case Op::Trunc:
    case Op::Round:
      return {};
    case Op::Neg:
      return -g;
    case Op::Abs:
      return g * (Formula(cast(is_less(0, x), x->dtype)) - cast(is_less(x, 0), x->dtype));
    case Op::Sqrt:
      return g / (2 * y);
    case Op::Exp:
      return g * y;
    case Op::Exp2:
      return g * y * ln2;
    case Op::Expm1:
      return g * (y + 1);
    case Op::Log:
      return g / x;
    case Op::Log2:
      return g / (x * ln2);
    case Op::Log10:
      return g / (x * ln10);
    case Op::Log1p:
      return g / (x + 1);
    case Op::Sin:
      return g * formula(Op::Cos, x);
    case Op::Cos:
      return g * -formula(Op::Sin, x);
    case Op::Tan:
      return g * (1 + y * y);
    case Op::Asin:
      return g / formula(Op::Sqrt, 1 - x * x);
    case Op::Acos:
      return -g / formula(Op::Sqrt, 1 - x * x);
    case Op::Atan:
      return g / (x * x + 1);
    case Op::Sinh:
      return g * formula(Op::Cosh, x);
    case Op::Cosh:
      return g * formula(Op::Sinh, x);
    case Op::Tanh:
      return g * (1 - y * y);
    case Op::Asinh:
      return g / formula(Op::Sqrt, x * x + 1);
    case Op::Acosh:
      return g / formula(Op::Sqrt, x * x - 1);
    case Op::Atanh:
      return g / (1 - x * x);
    case Op::Erf:
      return g * (formula(Op::Exp, -(x * x)) * (2 * inv_sqrtpi));
    case Op::Erfc:
      return g * (formula(Op::Exp, -(x * x)) * (-2 * inv_sqrtpi));
    case Op::Lgamma:
      return g * cast(digamma(cast(x, DType::Float64)), x->dtype);
    default:
      internal_error("an op of one float has no gradient rule");
  }
}

NodeRef power_gradient(bool of_base, const Formula& g, const Formula& a, const Formula& b,
                       const Formula& y) {
  // Where the power is constant in this operand, a base of 1 makes the formula give zero.
  if (of_base) {
    const Formula has_no_inverse = is_equal(a, 0) | formula(Op::NotEqual, a, a);
    return g * (b * formula(Op::Pow, select(has_no_inverse & is_equal(b, 0), 1, a), b - 1));
  }
  const Formula is_constant = is_equal(a, 0) & formula(Op::LessEqual, 0, b);
  return g * (y * formula(Op::Log, select(is_constant, 1, a)));
}

/// Of y = op(a, b), in a if `of_first`.
NodeRef binary_gradient(Op op, bool of_first, const Formula& g, const Formula& a, const Formula& b,
                        const Formula& y) {
  const Formula& own = of_first ? a : b;
  const Formula& other = of_first ? b : a;
  switch (op) {
    case Op::Add:
      return g;
    case Op::Sub:
      return of_first ? g : -g;
    case Op::Mul:
      return g * other;
    case Op::Div:
      return of_first ? g / b : -g * (y / b);
    case Op::FloorDiv:
      return {};
    case Op::Fmod:
      return of_first ? g : -g * formula(Op::Trunc, a / b);
    case Op::Remainder:
      return of_first ? g : -g * formula(Op::FloorDiv, a, b);
    case Op::Pow:
      return power_gradient(of_first, g, a, b, y);
    case Op::Atan2: {
      const Formula square = a * a + b * b;
      return g * (of_first ? b : -a) / select(is_equal(square, 0), 1, square);
    }
    case Op::Maximum:
      return select(is_less(own, other), 0, select(is_equal(a, b), g * 0.5, g));
    case Op::Minimum:
      return select(is_less(other, own), 0, select(is_equal(a, b), g * 0.5, g));
    default:
      internal_error("an op of two floats has no gradient rule");
  }
}

}  // namespace

NodeRef elementwise_gradient(const TapeEntry& entry, size_t operand, const NodeRef& cotangent) {
  const Op op = entry.result->op;
  const std::vector<NodeRef>& x = entry.operands;
  if (op == Op::Select) {
    return operand == 1 ? select(x[0], cotangent, 0) : select(x[0], 0, cotangent);
  }
  // 16-bit floats round once, at the end.
  const auto wide = [](const NodeRef& node) { return cast(node, compute_type(node->dtype)); };
  return x.size() == 1 ? unary_gradient(op, wide(cotangent), wide(x[0]), wide(entry.result))
                       : binary_gradient(op, operand == 0, wide(cotangent), wide(x[0]), wide(x[1]),
                                         wide(entry.result));
}

}  // namespace frit::graph
