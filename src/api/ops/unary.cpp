/// The elementwise ops of one tensor.

#include <cmath>
#include <limits>

#include "api/ops/primitive.h"
#include "api/tensor/promotion.h"
#include "frit/ops/creation.h"
#include "frit/ops/elementwise.h"

namespace frit {
namespace {

using graph::Op;

constexpr double kInfinity = std::numeric_limits<double>::infinity();

Tensor function(Op op, const Tensor& x) {
  return api::apply(graph::info(op).name, op, api::node_as(x, api::floating_type(x.dtype())));
}

Tensor rounding(Op op, const Tensor& x) { return is_floating(x.dtype()) ? function(op, x) : x; }

double largest_finite(DType dtype) {
  // Its bits come just before those of infinity.
  return graph::from_bits(graph::to_bits(kInfinity, dtype) - 1, dtype).to<double>();
}

}  // namespace

Tensor neg(const Tensor& x) { return api::apply("neg", Op::Neg, api::node_of(x)); }
Tensor abs(const Tensor& x) { return api::apply("abs", Op::Abs, api::node_of(x)); }
Tensor bitwise_not(const Tensor& x) { return api::apply("bitwise_not", Op::Not, api::node_of(x)); }
Tensor logical_not(const Tensor& x) { return bitwise_not(x.to(DType::Bool)); }

Tensor sign(const Tensor& x) {
  return x.dtype() == DType::Bool ? x : (x > 0).to(x.dtype()) - (x < 0).to(x.dtype());
}

Tensor square(const Tensor& x) { return x.dtype() == DType::Bool ? x.to(DType::Int64) : x * x; }
Tensor floor(const Tensor& x) { return rounding(Op::Floor, x); }
Tensor ceil(const Tensor& x) { return rounding(Op::Ceil, x); }
Tensor trunc(const Tensor& x) { return rounding(Op::Trunc, x); }
Tensor round(const Tensor& x) { return rounding(Op::Round, x); }
Tensor frac(const Tensor& x) { return is_floating(x.dtype()) ? x - trunc(x) : zeros_like(x); }

Tensor round(const Tensor& x, int decimals) {
  if (!is_floating(x.dtype())) {
    fail("round: only floats have decimals, not {}: convert it with to(dtype)", x.dtype());
  }
  const double scale = std::pow(10.0, std::abs(static_cast<double>(decimals)));
  return api::floating(x, [&](const Tensor& wide) {
    return decimals < 0 ? round(wide / scale) * scale : round(wide * scale) / scale;
  });
}

Tensor nan_to_num(const Tensor& x, double nan, std::optional<double> posinf,
                  std::optional<double> neginf) {
  if (!is_floating(x.dtype())) {
    return x;
  }
  const double largest = largest_finite(x.dtype());
  const Tensor capped = where(x == kInfinity, posinf.value_or(largest), x);
  return where(isnan(x), nan, where(x == -kInfinity, neginf.value_or(-largest), capped));
}

Tensor reciprocal(const Tensor& x) { return 1 / x; }

Tensor rsqrt(const Tensor& x) {
  return api::floating(x, [](const Tensor& wide) { return 1 / sqrt(wide); });
}

Tensor sqrt(const Tensor& x) { return function(Op::Sqrt, x); }
Tensor exp(const Tensor& x) { return function(Op::Exp, x); }
Tensor exp2(const Tensor& x) { return function(Op::Exp2, x); }
Tensor expm1(const Tensor& x) { return function(Op::Expm1, x); }
Tensor log(const Tensor& x) { return function(Op::Log, x); }
Tensor log2(const Tensor& x) { return function(Op::Log2, x); }
Tensor log10(const Tensor& x) { return function(Op::Log10, x); }
Tensor log1p(const Tensor& x) { return function(Op::Log1p, x); }
Tensor sin(const Tensor& x) { return function(Op::Sin, x); }
Tensor cos(const Tensor& x) { return function(Op::Cos, x); }
Tensor tan(const Tensor& x) { return function(Op::Tan, x); }
Tensor asin(const Tensor& x) { return function(Op::Asin, x); }
Tensor acos(const Tensor& x) { return function(Op::Acos, x); }
Tensor atan(const Tensor& x) { return function(Op::Atan, x); }
Tensor sinh(const Tensor& x) { return function(Op::Sinh, x); }
Tensor cosh(const Tensor& x) { return function(Op::Cosh, x); }
Tensor tanh(const Tensor& x) { return function(Op::Tanh, x); }
Tensor asinh(const Tensor& x) { return function(Op::Asinh, x); }
Tensor acosh(const Tensor& x) { return function(Op::Acosh, x); }
Tensor atanh(const Tensor& x) { return function(Op::Atanh, x); }
Tensor erf(const Tensor& x) { return function(Op::Erf, x); }
Tensor erfc(const Tensor& x) { return function(Op::Erfc, x); }
Tensor lgamma(const Tensor& x) { return function(Op::Lgamma, x); }

Tensor isnan(const Tensor& x) { return not_equal(x, x); }

Tensor isinf(const Tensor& x) {
  return is_floating(x.dtype()) ? abs(x) == kInfinity : zeros_like(x, DType::Bool);
}

Tensor isfinite(const Tensor& x) {
  return is_floating(x.dtype()) ? abs(x) < kInfinity : ones_like(x, DType::Bool);
}

Tensor signbit(const Tensor& x) {
  return (is_floating(x.dtype()) ? bitcast(x, graph::integer_of_same_size(x.dtype())) : x) < 0;
}

}  // namespace frit
