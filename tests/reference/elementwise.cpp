#include "reference/elementwise.h"

#include <algorithm>
#include <array>
#include <optional>
#include <stdexcept>

#include "reference/integer.h"

namespace frit::test {
namespace {

using graph::Op;

/// What frit promises for the elementary functions.
constexpr int kAllowedUlps = 4;

/// The elementary function `op`, in a type with digits to spare. Empty for the other ops.
template <typename Real>
std::optional<Real> elementary(Op op, Real a, Real b) {
  // clang-format off
  switch (op) {
    case Op::Exp: return std::exp(a);
    case Op::Log: return std::log(a);
    case Op::Tanh: return std::tanh(a);
    case Op::Erf: return std::erf(a);
    case Op::Sin: return std::sin(a);
    case Op::Cos: return std::cos(a);
    case Op::Exp2: return std::exp2(a);
    case Op::Expm1: return std::expm1(a);
    case Op::Log2: return std::log2(a);
    case Op::Log10: return std::log10(a);
    case Op::Log1p: return std::log1p(a);
    case Op::Tan: return std::tan(a);
    case Op::Asin: return std::asin(a);
    case Op::Acos: return std::acos(a);
    case Op::Atan: return std::atan(a);
    case Op::Sinh: return std::sinh(a);
    case Op::Cosh: return std::cosh(a);
    case Op::Asinh: return std::asinh(a);
    case Op::Acosh: return std::acosh(a);
    case Op::Atanh: return std::atanh(a);
    case Op::Erfc: return std::erfc(a);
    case Op::Lgamma: return std::lgamma(a);
    // glibc's powl takes -2^63 for a positive exponent of -inf.
    case Op::Pow: return std::isinf(a) ? std::pow(double(a), double(b)) : std::pow(a, b);
    case Op::Atan2: return std::atan2(a, b);
    default: return std::nullopt;
  }
  // clang-format on
}

template <typename Real>
Real remainder_of(Real a, Real b) {
  const Real rest = std::fmod(a, b);
  return rest != 0 && (rest < 0) != (b < 0) ? rest + b : rest;
}

/// As in Python and PyTorch, the quotient is what is left once the remainder is taken away.
template <typename Real>
Real floor_quotient(Real a, Real b) {
  const Real rest = std::fmod(a, b);
  const Real near_whole = (a - rest) / b - (rest != 0 && (rest < 0) != (b < 0) ? 1 : 0);
  if (b == 0 || near_whole == 0) {
    return b == 0 ? a / b : std::copysign(Real{0}, a / b);
  }
  return std::floor(near_whole) + (near_whole - std::floor(near_whole) > 0.5 ? 1 : 0);
}

/// An op that has one right answer, in the type that frit computes it in.
template <typename Real>
Real exactly_rounded(Op op, Real a, Real b) {
  // clang-format off
  switch (op) {
    case Op::Neg: return -a;
    case Op::Abs: return std::fabs(a);
    case Op::Sqrt: return std::sqrt(a);
    case Op::Floor: return std::floor(a);
    case Op::Ceil: return std::ceil(a);
    case Op::Trunc: return std::trunc(a);
    case Op::Round: return std::nearbyint(a);
    case Op::Add: return a + b;
    case Op::Sub: return a - b;
    case Op::Mul: return a * b;
    case Op::Div: return a / b;
    case Op::FloorDiv: return floor_quotient(a, b);
    case Op::Fmod: return std::fmod(a, b);
    case Op::Remainder: return remainder_of(a, b);
    case Op::Maximum: return std::isnan(a) || a > b ? a : b;
    case Op::Minimum: return std::isnan(a) || a < b ? a : b;
    default: throw std::logic_error("the reference evaluator has no such op on floats");
  }
  // clang-format on
}

/// The values within `slack` of a true result, and on its side of zero.
Estimate around(long double value, long double slack, DType dtype) {
  const long double inner = std::max(std::fabs(value) - slack, 0.0L);
  const double near = round_to(std::copysign(inner, value), dtype);
  const double far = round_to(value + std::copysign(slack, value), dtype);
  return value < 0 ? interval(far, near) : interval(near, far);
}

Estimate widened(const Estimate& x, double slack, DType dtype) {
  return !x.known || x.is_nan()
             ? x
             : interval(round_to(x.low - static_cast<long double>(slack), dtype),
                        round_to(x.high + static_cast<long double>(slack), dtype));
}

Estimate op_at(Op op, DType dtype, double a, double b) {
  if ((op == Op::Maximum || op == Op::Minimum) && a == b) {
    return hull(point(a), point(b), dtype);  // either zero
  }
  const std::optional<long double> truth = dtype == DType::Float64
                                               ? elementary<long double>(op, a, b)
                                               : std::optional<long double>(elementary(op, a, b));
  if (!truth) {
    return point(
        dtype == DType::Float64
            ? exactly_rounded(op, a, b)
            : round_to(exactly_rounded(op, static_cast<float>(a), static_cast<float>(b)), dtype));
  }
  if (!std::isfinite(*truth) || *truth == 0) {
    return point(static_cast<double>(*truth));
  }
  const Precision precision = precision_of(dtype);
  const long double ulp = std::max<long double>(
      std::ldexp(1.0L, std::ilogb(*truth) + 1 - precision.digits), precision.smallest);
  const Estimate result = around(*truth, kAllowedUlps * ulp, dtype);
  // Left of zero lgamma has roots, near which only its absolute error is bounded.
  return op == Op::Lgamma && a < 0
             ? widened(result, std::ldexp(kAllowedUlps, 1 - precision.digits), dtype)
             : result;
}

/// Where an op that is monotonic on each side of zero takes its extremes.
struct Corners {
  explicit Corners(const Estimate& x)
      : values{x.low, x.high, -0.0, 0.0},
        count(!precedes(x.low, x.high)                      ? 1
              : std::signbit(x.low) == std::signbit(x.high) ? 2
                                                            : 4) {}
  std::array<double, 4> values;
  int count;
};

template <typename Function>
Estimate over_corners(DType result, const Estimate& a, const Estimate& b, Function function) {
  const Corners lefts(a);
  const Corners rights(b);
  Estimate all = function(a.low, b.low);
  for (int corner = 1; corner < lefts.count * rights.count; ++corner) {
    all =
        hull(all, function(lefts.values[corner % lefts.count], rights.values[corner / lefts.count]),
             result);
  }
  return all;
}

Estimate op_over_corners(Op op, DType dtype, const Estimate& a, const Estimate& b) {
  return over_corners(dtype, a, b, [&](double x, double y) { return op_at(op, dtype, x, y); });
}

/// Allows for the ops that turn or jump between the corners.
Estimate op_on_intervals(Op op, DType dtype, const Estimate& a, const Estimate& b) {
  const Estimate result = op_over_corners(op, dtype, a, b);
  if (a.is_point() && b.is_point()) {
    return result;
  }
  const double width = a.high - a.low;
  switch (op) {
    case Op::Sin:
    case Op::Cos:
      return width < 1 ? widened(result, width * width, dtype) : unknown();
    case Op::Lgamma:
      return a.low > 0 && width < 1 ? widened(result, width * width, dtype) : unknown();
    case Op::Tan:
      return width < 1 && std::tan(a.low) < std::tan(a.high) ? result : unknown();
    case Op::Pow:
      return std::signbit(a.low) && !b.is_point() ? unknown() : result;
    case Op::Fmod:
    case Op::Remainder: {
      const Estimate quotient = op_over_corners(Op::Div, DType::Float64, a, b);
      return quotient.known && std::ceil(quotient.low) > quotient.high ? result : unknown();
    }
    default:
      return result;
  }
}

Estimate compare(Op op, const Estimate& a, const Estimate& b) {
  const bool overlap = a.low <= b.high && b.low <= a.high;
  if (op == Op::Equal || op == Op::NotEqual) {
    const bool is_decided = !overlap || (a.is_point() && b.is_point());
    return is_decided ? whole_number(overlap == (op == Op::Equal), DType::Bool) : unknown();
  }
  return over_corners(DType::Bool, a, b, [&](double x, double y) {
    return whole_number(op == Op::Less ? x < y : x <= y, DType::Bool);
  });
}

bool is_rounded_product(DType dtype, const Estimate& a, const Estimate& b, const Estimate& result) {
  if (graph::is_half(dtype) || result.is_nan()) {
    return false;
  }
  if (!a.is_point() || !b.is_point()) {
    return true;
  }
  const bool underflows = std::fabs(result.low) < 0x1p-960 && a.low != 0 && b.low != 0;
  return std::isfinite(a.low) && std::isfinite(b.low) &&
         (underflows || std::fma(a.low, b.low, -result.low) != 0);
}

int64_t truncated(double value, DType to) {
  const double limit = to == DType::Int64 ? 0x1p63 : 0x1p31;
  const double whole = std::trunc(value);
  return static_cast<int64_t>(whole >= -limit && whole < limit ? whole : -limit);
}

}  // namespace

Estimate estimate_op(Op op, DType dtype, const Estimate& a, const Estimate& second) {
  const graph::OpInfo& row = graph::info(op);
  const Estimate& b = row.arity == 2 ? second : Estimate{};
  if (!a.known || !b.known) {
    return unknown();
  }
  if (!is_floating(dtype)) {
    return whole_number(integer_op(op, dtype, a.integer, b.integer), dtype);
  }
  if (row.gives_bool) {
    return compare(op, a, b);
  }
  if ((op == Op::Add || op == Op::Sub) && (a.rounded_product || b.rounded_product)) {
    return estimate_op(op, dtype, unrounded(a, dtype), unrounded(b, dtype));
  }
  Estimate result = op_on_intervals(op, dtype, a, row.arity == 2 ? b : point(0));
  result.rounded_product = (op == Op::Mul && is_rounded_product(dtype, a, b, result)) ||
                           (op == Op::Neg && a.rounded_product);
  return result;
}

Estimate estimate_self_comparison(Op op, DType dtype, const Estimate& x) {
  const Estimate one_value = x.known && is_floating(dtype) ? point(x.low) : x;
  return estimate_op(op, dtype, one_value, one_value);
}

Estimate estimate_select(DType dtype, const Estimate& condition, const Estimate& if_true,
                         const Estimate& if_false) {
  if (!condition.known) {
    return hull(if_true, if_false, dtype);
  }
  return condition.integer != 0 ? if_true : if_false;
}

Estimate estimate_cast(DType from, DType to, const Estimate& x) {
  if (!x.known) {
    return x;
  }
  if (!is_floating(from)) {
    return is_floating(to) ? point(round_to(static_cast<long double>(x.integer), to))
                           : whole_number(x.integer, to);
  }
  if (is_floating(to)) {
    return interval(round_to(x.low, to), round_to(x.high, to));
  }
  const Estimate whole = over_corners(DType::Int64, x, point(0), [&](double value, double) {
    return whole_number(to == DType::Bool ? value != 0 : truncated(value, to), DType::Int64);
  });
  return whole.known ? whole_number(whole.integer, to) : whole;
}

Estimate estimate_bitcast(DType from, DType to, const Estimate& x) {
  if (!x.known || (is_floating(from) && (x.is_nan() || precedes(x.low, x.high)))) {
    return unknown();
  }
  uint64_t bits = 0;
  store_element(x, &bits, from);
  return load_element(&bits, to);
}

}  // namespace frit::test
