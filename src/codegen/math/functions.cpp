#include "codegen/math/functions.h"

#include <cmath>
#include <limits>
#include <numbers>

#include "codegen/math/polynomials.h"

namespace frit::codegen {
namespace {

using graph::Op;

Value library(Op op, const std::vector<Value>& operands) {
  return operands[0].builder->library(op, operands);
}

Value magnitude_of(Value x) { return apply(Code::Abs, x); }

/// The largest finite value of x's dtype is just under 2 to this power.
int exponent_limit(Value x) {
  return x.dtype() == DType::Float32 ? std::numeric_limits<float>::max_exponent
                                     : std::numeric_limits<double>::max_exponent;
}

/// `usual`, but `rare(x)` in the lanes of `mask`. The latter runs only if some lane needs it.
Value except_where(Value mask, Value usual, Value x, const std::function<Value(Value)>& rare) {
  Builder& builder = *x.builder;
  const Value result = builder.variable(usual);
  const Value argument = builder.variable(x);
  builder.when(builder.any_lane(mask),
               [&] { builder.assign(result, select(mask, rare(builder.read(argument)), usual)); });
  return builder.read(result);
}

Value with_sign_of(Value x, Value magnitude) { return select(x < 0, -magnitude, magnitude); }

Value sine_or_cosine(Op op, Value x) {
  return except_where(magnitude_of(x) > kLargestInlineAngle,
                      op == Op::Sin ? inline_sin(x) : inline_cos(x), x,
                      [&](Value huge) { return library(op, {huge}); });
}

// SLEEF gives up on some functions where an intermediate of its own overflows. In each such range
// the function has a simpler form.

/// exp(|x|) overflows a little before exp(|x|) / 2 does.
Value sinh_or_cosh(Op op, Value x) {
  const double limit = std::floor(exponent_limit(x) * std::numbers::ln2);
  return except_where(magnitude_of(x) > limit, library(op, {x}), x, [&](Value huge) {
    const Value root = library(Op::Exp, {magnitude_of(huge) * 0.5});
    const Value magnitude = root * 0.5 * root;
    return op == Op::Sinh ? with_sign_of(huge, magnitude) : magnitude;
  });
}

/// Long before x^2 overflows, both are log(2x).
Value asinh_or_acosh(Op op, Value x) {
  const Value mask = (op == Op::Asinh ? magnitude_of(x) : x) > 0x1p60;
  return except_where(mask, library(op, {x}), x, [](Value huge) {
    return with_sign_of(huge, library(Op::Log, {magnitude_of(huge)}) + std::numbers::ln2);
  });
}

Value log1p(Value x) {
  return except_where(x > 0x1p100, library(Op::Log1p, {x}), x,
                      [](Value huge) { return library(Op::Log, {huge}); });
}

/// Stirling's first term. Without the 1, the product would overflow a little too early.
Value lgamma(Value x) {
  return except_where(x > 0x1p100, library(Op::Lgamma, {x}), x,
                      [](Value huge) { return huge * (library(Op::Log, {huge}) - 1); });
}

/// For a function whose slope at zero is 1. SLEEF halves a subnormal, and can lose its sign.
Value keep_tiny(Value x, Value result) { return select(magnitude_of(x) < 0x1p-100, x, result); }

/// The quotient must not overflow. A remainder by a multiple of y leaves the one by y unchanged,
/// so a huge quotient comes down in steps. A multiple that overflows leaves x as it is.
Value fmod(Value x, Value y) {
  x = x.builder->broadcast(x, std::max(x.lanes(), y.lanes()));
  const double step = std::ldexp(1.0, exponent_limit(x) * 3 / 4);
  const Value reduced =
      except_where(magnitude_of(x) > magnitude_of(y) * step, x, x, [&](Value huge) {
        return library(Op::Fmod, {library(Op::Fmod, {huge, y * step * step}), y * step});
      });
  return library(Op::Fmod, {reduced, y});
}

/// Absent for an op that has no inline form.
Value inline_function(Op op, Value x) {
  switch (op) {
    case Op::Exp:
      return inline_exp(x);
    case Op::Log:
      return inline_log(x);
    case Op::Tanh:
      return inline_tanh(x);
    case Op::Erf:
      return inline_erf(x);
    case Op::Sin:
    case Op::Cos:
      return sine_or_cosine(op, x);
    default:
      return {};
  }
}

}  // namespace

Value emit_function(Op op, const std::vector<Value>& operands) {
  const Value x = operands[0];
  if (x.builder->target().has_inline_math()) {
    return library(op, operands);
  }
  if (const Value result = x.dtype() == DType::Float32 ? inline_function(op, x) : Value{}) {
    return result;
  }
  switch (op) {
    case Op::Sinh:
    case Op::Cosh:
      return sinh_or_cosh(op, x);
    case Op::Asinh:
      return keep_tiny(x, asinh_or_acosh(op, x));
    case Op::Acosh:
      return asinh_or_acosh(op, x);
    case Op::Log1p:
      return keep_tiny(x, log1p(x));
    case Op::Tan:
      return keep_tiny(x, library(op, operands));
    case Op::Lgamma:
      return lgamma(x);
    case Op::Fmod:
      return fmod(x, operands[1]);
    default:
      return library(op, operands);
  }
}

}  // namespace frit::codegen
