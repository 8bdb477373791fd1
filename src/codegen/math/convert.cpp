#include "codegen/math/convert.h"

namespace frit::codegen {
namespace {

/// The fraction bits that float32 has beyond each 16-bit float's.
constexpr int kBeyondFloat16 = 13;
constexpr int kBeyondBFloat16 = 16;
/// The difference between the exponent biases of float32 and float16, in float32's field.
constexpr int kRebias = (127 - 15) << 23;
constexpr int kFloat16Sign = 0x8000;
constexpr int kFloat16SmallestNormal = 0x0400;
constexpr int kFloat16Infinity = 0x7c00;
constexpr int kFloat16NaN = 0x7e00;
constexpr int kBFloat16NaN = 0x7fc0;

Value zero_extend(Value half) {
  return half.builder->convert(Code::ZeroExtend, half, DType::Int32);
}

/// Drops the low `count` bits, rounding to nearest even. A carry out of a float's fraction steps
/// its exponent, as it should.
Value shift_rounding(Value bits, int count) {
  const Value odd = (bits >> count) & 1;
  return (bits + ((1 << (count - 1)) - 1) + odd) >> count;
}

Value from_float16(Value half) {
  if (half.builder->target().has_half_conversion) {
    return half.builder->convert(Code::HalfToFloat, half, DType::Float32);
  }
  const Value bits = zero_extend(half);
  const Value sign = bits & kFloat16Sign;
  const Value magnitude = bits ^ sign;
  const Value subnormal = bitcast(convert(magnitude, DType::Float32) * 0x1p-24, DType::Int32);
  const Value normal = (magnitude << kBeyondFloat16) + kRebias;
  const Value finite = select(magnitude < kFloat16SmallestNormal, subnormal, normal);
  // Rebiasing twice takes the highest exponent, 31, to 255.
  const Value wide = select(magnitude < kFloat16Infinity, finite, normal + kRebias);
  return bitcast(wide | (sign << 16), DType::Float32);
}

Value to_float16(Value x) {
  if (x.builder->target().has_half_conversion) {
    return x.builder->convert(Code::FloatToHalf, x, DType::Int16);
  }
  const Value magnitude = apply(Code::Abs, x);
  // The last place of 0.5 is float16's smallest subnormal, so the addition does the rounding.
  const Value subnormal = bitcast(magnitude + 0.5, DType::Int32) & 0xffff;
  const Value rebiased = bitcast(magnitude, DType::Int32) - kRebias;
  const Value normal = min(shift_rounding(rebiased, kBeyondFloat16), kFloat16Infinity);
  const Value number = select(magnitude < 0x1p-14, subnormal, normal);
  const Value sign = (bitcast(x, DType::Int32) >> 16) & kFloat16Sign;
  return convert(select(equal(x, x), number, kFloat16NaN) | sign, DType::Int16);
}

Value from_bfloat16(Value half) {
  return bitcast(zero_extend(half) << kBeyondBFloat16, DType::Float32);
}

Value to_bfloat16(Value x) {
  if (x.builder->target().has_bfloat_conversion()) {
    return x.builder->convert(Code::FloatToBFloat, x, DType::Int16);
  }
  const Value number = shift_rounding(bitcast(x, DType::Int32), kBeyondBFloat16);
  return convert(select(equal(x, x), number, kBFloat16NaN), DType::Int16);
}

Value float_to_integer(Value x, DType dtype) {
  const DType whole = dtype == DType::Int64 ? DType::Int64 : DType::Int32;
  const auto lowest = graph::lowest_value(whole).to<int64_t>();
  const Value fits = apply(Code::Abs, x) < -static_cast<double>(lowest);
  return convert(select(fits, convert(x, whole), lowest), dtype);
}

}  // namespace

Value widen(Value stored, DType dtype) {
  if (!graph::is_half(dtype)) {
    return stored;
  }
  if (const std::optional<Scalar> bits = stored.constant()) {
    const Scalar value = graph::from_bits(bits->to<uint16_t>(), dtype);
    return stored.builder->constant(value, DType::Float32, stored.lanes());
  }
  return dtype == DType::Float16 ? from_float16(stored) : from_bfloat16(stored);
}

Value narrow(Value value, DType dtype) {
  if (!graph::is_half(dtype)) {
    return value;
  }
  return dtype == DType::Float16 ? to_float16(value) : to_bfloat16(value);
}

Value emit_cast(Value stored, DType from, DType to) {
  if (from == to) {
    return stored;
  }
  const Value x = widen(stored, from);
  if (to == DType::Bool) {
    return not_equal(x, 0);
  }
  if (is_floating(from) && is_integer(to)) {
    return float_to_integer(x, to);
  }
  return narrow(convert(x, graph::compute_type(to)), to);
}

}  // namespace frit::codegen
