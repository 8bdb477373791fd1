#include "codegen/math/polynomials.h"

#include <array>
#include <bit>
#include <limits>
#include <numbers>
#include <span>

namespace frit::codegen {
namespace {

// Each polynomial is a minimax fit for the relative error of its function. Its coefficients were
// rounded to float32 one at a time, lowest first, fitting the others again after each.

constexpr int kFractionBits = 23;
constexpr int kExponentBias = 127;
constexpr int kSmallestNormalBits = 1 << kFractionBits;
constexpr int kSignBit = std::numeric_limits<int32_t>::min();
constexpr float kInfinity = std::numeric_limits<float>::infinity();
constexpr float kNaN = std::numeric_limits<float>::quiet_NaN();

Value bits_of(Value x) { return bitcast(x, DType::Int32); }
Value float_of(Value bits) { return bitcast(bits, DType::Float32); }

/// Keeps NaN, which Min and Max pass on only from their second operand.
Value clamp(Value x, float lowest, float highest) { return min(highest, max(lowest, x)); }

/// c[0] + c[1] x + c[2] x^2 + ...
Value polynomial(Value x, std::span<const float> c) {
  Value sum = x.builder->constant(c.back(), DType::Float32);
  for (auto next = c.rbegin() + 1; next != c.rend(); ++next) {
    sum = fma(sum, x, *next);
  }
  return sum;
}

/// A small number rounded to an integer n by adding `kShift`, whose last place is 1. The low bits
/// of the sum are then n + 127, which is the exponent field of 2^n.
struct Rounded {
  static constexpr float kShift = 0x1.8p23f + kExponentBias;
  Value sum;

  Value integer() const { return sum - kShift; }
  /// For n from -126 to 127. It is zero for -127.
  Value power_of_two() const { return float_of(bits_of(sum) << kFractionBits); }
};

Rounded round_product(Value a, const Operand& b) { return {fma(a, b, Rounded::kShift)}; }

/// x - n pi/2, to nearly full precision even where it cancels. Every part of pi/2 is positive, so
/// that -0 stays -0.
Value subtract_quarter_turns(Value x, Value n) {
  if (x.builder->target().has_fma) {
    for (const float part : {0x1.921fb4p0f, 0x1.4442dp-24f, 0x1.846988p-48f}) {
      x = fma(n, -part, x);
    }
    return x;
  }
  // The first part has 31 bits, so its product is exact in float64.
  Value wide = convert(x, DType::Float64);
  for (const double part : {0x1.921fb544p0, 0x1.0b4611a626331p-34}) {
    wide = fma(convert(n, DType::Float64), -part, wide);
  }
  return convert(wide, DType::Float32);
}

/// sin(x + ahead pi/2). With x = n pi/2 + r, the quadrant picks sin(r) or cos(r), and the sign.
Value sine_ahead(Value x, int ahead) {
  // sin(r) / r and cos(r) in r^2: errors 1.1e-8 and 4.5e-10. They hold for |r| < 0.89, since an
  // inexact x / (pi/2) can leave r that far beyond pi/4.
  constexpr std::array kSine{1.0f, -0.1666664f, 0.008331364f, -0.0001941931f};
  constexpr std::array kCosine{1.0f, -0.5f, 0.041666623f, -0.0013886326f, 2.4331002e-05f};
  const Rounded n = round_product(x, 2 * std::numbers::inv_pi);
  const Value r = subtract_quarter_turns(x, n.integer());
  const Value quadrant = bits_of(n.sum) + (ahead - kExponentBias);
  const Value magnitude =
      select((quadrant << 31) < 0, polynomial(r * r, kCosine), r * polynomial(r * r, kSine));
  return float_of(bits_of(magnitude) ^ ((quadrant << 30) & kSignBit));
}

}  // namespace

// exp(x) = (2^n exp(r/2))^2, where x = n ln(4) + r. Halving keeps 2^n within the exponent field,
// and the one squaring overflows and underflows just as the result should.
Value inline_exp(Value x) {
  // (exp(r/2) - 1) / r, for |r| < ln(2): error 3.2e-9.
  constexpr std::array kSlope{0.5f,         0.124999985f,   0.020833151f,
                              0.002604266f, 0.00026152068f, 2.1596023e-05f};
  // At -176, 2^n is zero. So the -inf of a masked softmax meets no slow subnormal arithmetic.
  x = clamp(x, -176, 89);
  const Rounded n = round_product(x, std::numbers::log2e / 2);
  // The first part of ln(4) has 15 bits, so its product is exact without FMA too.
  const Value r = fma(n.integer(), -0x1.7f7d1cp-19f, fma(n.integer(), -0x1.62e4p0f, x));
  const Value scale = n.power_of_two();
  const Value root = fma(scale * r, polynomial(r, kSlope), scale);
  return root * root;
}

// log(x) = e ln(2) + 2 atanh(s), where x = 2^e m with m in [1/sqrt(2), sqrt(2)), and
// s = (m - 1) / (m + 1).
Value inline_log(Value x) {
  // 2 atanh(s) / s in s^2, for |s| < 0.1716: error 8.1e-10.
  constexpr std::array kTwiceAtanh{2.0f, 0.66666776f, 0.39977583f, 0.2987083f};
  constexpr auto kLowestM = std::bit_cast<int32_t>(std::numbers::sqrt2_v<float> / 2);
  // A subnormal's bits, converted as an integer, are 2^149 x in normal form. For any other x the
  // first term is a constant, and for a subnormal the second is.
  const Value low = bits_of(convert(min(bits_of(x), kSmallestNormalBits), DType::Float32));
  const Value high = max(bits_of(x), kSmallestNormalBits);
  const Value split = low + high - ((int64_t{150} << kFractionBits) + kLowestM);
  const Value e = convert(split >> kFractionBits, DType::Float32);
  const Value m = float_of((split & (kSmallestNormalBits - 1)) + kLowestM);
  const Value s = (m - 1) / (m + 1);
  const Value finite = fma(e, std::numbers::ln2, s * polynomial(s * s, kTwiceAtanh));
  const Value positive = select(x < kInfinity, finite, x);
  return select(x < 0, kNaN, select(equal(x, 0), -kInfinity, positive));
}

// tanh(a + r) = (tanh(a) + tanh(r)) / (1 + tanh(a) tanh(r)), where a = n ln(2) / 2, so that
// tanh(a) = (2^n - 1) / (2^n + 1).
Value inline_tanh(Value x) {
  // tanh(r) / r in r^2, for |r| < ln(2) / 4: error 5.6e-8.
  constexpr std::array kTanh{1.0f, -0.33331272f, 0.13110621f};
  x = clamp(x, -10, 10);
  const Rounded n = round_product(x, 2 * std::numbers::log2e);
  // One part of ln(2) is enough: the error of r grows with n, but the slope of tanh falls faster.
  const Value r = fma(n.integer(), -std::numbers::ln2 / 2, x);
  const Value t = r * polynomial(r * r, kTanh);
  const Value above = n.power_of_two() + 1;
  const Value below = -(1 - n.power_of_two());  // -0 for n = 0, which keeps the sign of a zero
  return fma(above, t, below) / fma(below, t, above);
}

// erf(a) = 1 - 2^y for a >= 0, where y = log2(erfc(a)) is nearly a parabola. With y = n + r, that
// is (1 - 2^n) + 2^n (1 - 2^r), which does not cancel near zero.
Value inline_erf(Value x) {
  // y / a, for a < 3.95: error 3.8e-8. By a = 4, y is low enough for the result to round to 1.
  constexpr std::array kLogErfc{-1.627907f,     -0.9184447f,    -0.14832158f,  0.02785228f,
                                -0.0002652116f, -0.0018281222f, 0.0005573543f, -5.975656e-05f};
  // (1 - 2^r) / r, for |r| < 1/2: error 6.9e-9.
  constexpr std::array kSlope{-0.6931472f,   -0.24022643f,   -0.055503596f,
                              -0.009618955f, -0.0013391002f, -0.0001521875f};
  const Value a = min(4, apply(Code::Abs, x));
  const Value y_over_a = polynomial(a, kLogErfc);
  const Rounded n = round_product(a, y_over_a);
  const Value r = fma(a, y_over_a, -n.integer());
  const Value scale = n.power_of_two();
  const Value magnitude = fma(scale * r, polynomial(r, kSlope), 1 - scale);
  return float_of(bits_of(magnitude) | (bits_of(x) & kSignBit));
}

Value inline_sin(Value x) { return sine_ahead(x, 0); }
Value inline_cos(Value x) { return sine_ahead(x, 1); }

}  // namespace frit::codegen
