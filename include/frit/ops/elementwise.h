/// Ops on each element. Operands broadcast as in NumPy, and dtypes promote as in PyTorch: a 0-d
/// tensor or a C++ number changes the result's dtype only if its category (bool, integer, floating)
/// is higher.
#pragma once

#include <concepts>
#include <optional>
#include <string>

#include "frit/operand.h"

#pragma GCC visibility push(default)
namespace frit {

/// A float becomes an integer by truncation, and an integer that does not fit wraps.
Tensor astype(const Tensor& x, DType dtype);
/// The same bytes, read as another dtype. Where the sizes differ, the last axis grows or shrinks.
Tensor bitcast(const Tensor& x, DType dtype);
/// The same value, through which no gradient flows.
Tensor detach(const Tensor& x);
/// The same value in a row-major buffer. Nothing fuses across it.
Tensor contiguous(const Tensor& x);

// These keep the dtype.

Tensor neg(const Tensor& x);
inline Tensor negative(const Tensor& x) { return neg(x); }
Tensor abs(const Tensor& x);
/// -1, 0 or 1, and 0 for NaN.
Tensor sign(const Tensor& x);
/// Bool gives int64.
Tensor square(const Tensor& x);
Tensor floor(const Tensor& x);
Tensor ceil(const Tensor& x);
Tensor trunc(const Tensor& x);
/// Ties go to even.
Tensor round(const Tensor& x);
/// To a multiple of 10 to the power of `-decimals`.
Tensor round(const Tensor& x, int decimals);
/// x - trunc(x).
Tensor frac(const Tensor& x);
/// By default the infinities become the dtype's largest and lowest finite values.
Tensor nan_to_num(const Tensor& x, double nan = 0, std::optional<double> posinf = {},
                  std::optional<double> neginf = {});

// These give float32 for bool and integers.

Tensor sqrt(const Tensor& x);
Tensor rsqrt(const Tensor& x);
Tensor reciprocal(const Tensor& x);
Tensor exp(const Tensor& x);
Tensor exp2(const Tensor& x);
Tensor expm1(const Tensor& x);
Tensor log(const Tensor& x);
Tensor log2(const Tensor& x);
Tensor log10(const Tensor& x);
Tensor log1p(const Tensor& x);
Tensor sin(const Tensor& x);
Tensor cos(const Tensor& x);
Tensor tan(const Tensor& x);
Tensor asin(const Tensor& x);
Tensor acos(const Tensor& x);
Tensor atan(const Tensor& x);
Tensor sinh(const Tensor& x);
Tensor cosh(const Tensor& x);
Tensor tanh(const Tensor& x);
Tensor asinh(const Tensor& x);
Tensor acosh(const Tensor& x);
Tensor atanh(const Tensor& x);
Tensor erf(const Tensor& x);
Tensor erfc(const Tensor& x);
Tensor lgamma(const Tensor& x);
Tensor div(const Operand& a, const Operand& b);
inline Tensor divide(const Operand& a, const Operand& b) { return div(a, b); }
Tensor atan2(const Operand& a, const Operand& b);
Tensor hypot(const Operand& a, const Operand& b);
/// log(exp(a) + exp(b)), without overflow.
Tensor logaddexp(const Operand& a, const Operand& b);
/// The magnitude of a with the sign of b.
Tensor copysign(const Operand& a, const Operand& b);
/// x times 2 to a power, which is finite even where an integer power alone would overflow.
Tensor ldexp(const Tensor& x, const Tensor& exponent);
/// The float next to x, on the side of `toward`.
Tensor nextafter(const Operand& x, const Operand& toward);
/// start + weight * (end - start), exact at both ends.
Tensor lerp(const Operand& start, const Operand& end, const Operand& weight);

// These give the promoted dtype. Integers wrap, and an integer divided by zero is 0.

Tensor add(const Operand& a, const Operand& b);
Tensor sub(const Operand& a, const Operand& b);
Tensor mul(const Operand& a, const Operand& b);
inline Tensor subtract(const Operand& a, const Operand& b) { return sub(a, b); }
inline Tensor multiply(const Operand& a, const Operand& b) { return mul(a, b); }
/// The quotient, rounded down or toward zero.
Tensor floor_divide(const Operand& a, const Operand& b);
Tensor trunc_divide(const Operand& a, const Operand& b);
/// Has the sign of b, as Python's % does.
Tensor remainder(const Operand& a, const Operand& b);
/// Has the sign of a, as C's % does.
Tensor fmod(const Operand& a, const Operand& b);
Tensor pow(const Operand& base, const Operand& exponent);
inline Tensor power(const Operand& base, const Operand& exponent) { return pow(base, exponent); }
/// NaN if either is NaN.
Tensor maximum(const Operand& a, const Operand& b);
Tensor minimum(const Operand& a, const Operand& b);
/// NaN only if both are.
Tensor fmax(const Tensor& a, const Tensor& b);
Tensor fmin(const Tensor& a, const Tensor& b);
/// minimum(maximum(x, low), high). Leave a bound out with `{}`.
Tensor clamp(const Tensor& x, const std::optional<Operand>& low,
             const std::optional<Operand>& high = {});
inline Tensor clip(const Tensor& x, const std::optional<Operand>& low,
                   const std::optional<Operand>& high = {}) {
  return clamp(x, low, high);
}
/// The condition is bool.
Tensor where(const Tensor& condition, const Operand& if_true, const Operand& if_false);
/// x, with `value` where the mask is true. It keeps the dtype and shape of x.
Tensor masked_fill(const Tensor& x, const Tensor& mask, const Operand& value);
/// x, provided that the condition holds, which is bool and broadcasts to x. Computing an element
/// where it does not throws an Error with the message, on evaluation.
Tensor checked(const Tensor& x, const Tensor& condition, const std::string& message);

Tensor bitwise_not(const Tensor& x);
Tensor bitwise_and(const Operand& a, const Operand& b);
Tensor bitwise_or(const Operand& a, const Operand& b);
Tensor bitwise_xor(const Operand& a, const Operand& b);
/// A count that is negative, or the width or more, shifts every bit out.
Tensor left_shift(const Operand& a, const Operand& b);
Tensor right_shift(const Operand& a, const Operand& b);

// These give bool. Integers compare exactly with a C++ integer that their dtype cannot hold.

Tensor equal(const Operand& a, const Operand& b);
Tensor not_equal(const Operand& a, const Operand& b);
Tensor less(const Operand& a, const Operand& b);
Tensor less_equal(const Operand& a, const Operand& b);
Tensor greater(const Operand& a, const Operand& b);
Tensor greater_equal(const Operand& a, const Operand& b);
inline Tensor eq(const Operand& a, const Operand& b) { return equal(a, b); }
inline Tensor ne(const Operand& a, const Operand& b) { return not_equal(a, b); }
inline Tensor lt(const Operand& a, const Operand& b) { return less(a, b); }
inline Tensor le(const Operand& a, const Operand& b) { return less_equal(a, b); }
inline Tensor gt(const Operand& a, const Operand& b) { return greater(a, b); }
inline Tensor ge(const Operand& a, const Operand& b) { return greater_equal(a, b); }
/// Any value but zero counts as true.
Tensor logical_not(const Tensor& x);
Tensor logical_and(const Operand& a, const Operand& b);
Tensor logical_or(const Operand& a, const Operand& b);
Tensor logical_xor(const Operand& a, const Operand& b);
Tensor isnan(const Tensor& x);
Tensor isinf(const Tensor& x);
Tensor isfinite(const Tensor& x);
Tensor signbit(const Tensor& x);
/// |a - b| <= atol + rtol * |b|. An infinity is close only to itself.
Tensor isclose(const Operand& a, const Operand& b, double rtol = 1e-5, double atol = 1e-8,
               bool equal_nan = false);

// These evaluate.

bool allclose(const Operand& a, const Operand& b, double rtol = 1e-5, double atol = 1e-8,
              bool equal_nan = false);
/// Whether the shapes are the same, and all values equal.
bool array_equal(const Tensor& a, const Tensor& b);

namespace detail {
/// Leaves arithmetic on sizes and numbers alone.
template <typename A, typename B>
concept TensorOperands = (std::same_as<A, Tensor> && std::convertible_to<B, Operand>) ||
                         (std::same_as<B, Tensor> && std::convertible_to<A, Operand>);

/// `result` in the dtype of `target`. Throws if it has another shape or a higher category.
Tensor assigned(const char* op, const Tensor& target, Tensor result);
}  // namespace detail

inline Tensor operator+(const Tensor& x) { return x; }
inline Tensor operator-(const Tensor& x) { return neg(x); }
inline Tensor operator~(const Tensor& x) { return bitwise_not(x); }
inline Tensor operator!(const Tensor& x) { return logical_not(x); }

#define FRIT_OPERATOR(symbol, function)            \
  template <typename A, typename B>                \
    requires detail::TensorOperands<A, B>          \
  Tensor operator symbol(const A& a, const B& b) { \
    return function(a, b);                         \
  }

/// `x += y` rebinds x, and keeps its dtype and shape. Other handles keep the old value.
#define FRIT_ASSIGNING_OPERATOR(symbol, function)                     \
  FRIT_OPERATOR(symbol, function)                                     \
  inline Tensor& operator symbol## = (Tensor & x, const Operand& y) { \
    return x = detail::assigned(#symbol "=", x, function(x, y));      \
  }

FRIT_ASSIGNING_OPERATOR(+, add)
FRIT_ASSIGNING_OPERATOR(-, sub)
FRIT_ASSIGNING_OPERATOR(*, mul)
FRIT_ASSIGNING_OPERATOR(/, div)
FRIT_ASSIGNING_OPERATOR(%, remainder)
FRIT_ASSIGNING_OPERATOR(&, bitwise_and)
FRIT_ASSIGNING_OPERATOR(|, bitwise_or)
FRIT_ASSIGNING_OPERATOR(^, bitwise_xor)
FRIT_ASSIGNING_OPERATOR(<<, left_shift)
FRIT_ASSIGNING_OPERATOR(>>, right_shift)
FRIT_OPERATOR(==, equal)
FRIT_OPERATOR(!=, not_equal)
FRIT_OPERATOR(<, less)
FRIT_OPERATOR(<=, less_equal)
FRIT_OPERATOR(>, greater)
FRIT_OPERATOR(>=, greater_equal)
FRIT_OPERATOR(&&, logical_and)
FRIT_OPERATOR(||, logical_or)

#undef FRIT_ASSIGNING_OPERATOR
#undef FRIT_OPERATOR

}  // namespace frit
#pragma GCC visibility pop
