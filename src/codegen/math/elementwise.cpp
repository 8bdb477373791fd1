#include "codegen/math/elementwise.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <utility>

#include "codegen/math/convert.h"
#include "codegen/math/functions.h"
#include "codegen/math/philox.h"
#include "graph/ir/fail.h"

namespace frit::codegen {
namespace {

using graph::Op;

/// The ops that are one instruction, for each dtype that has no rule of its own below.
constexpr auto kInstructions = std::to_array<std::pair<Op, Code>>({
    {Op::Neg, Code::Neg},     {Op::Abs, Code::Abs},
    {Op::Sqrt, Code::Sqrt},   {Op::Floor, Code::Floor},
    {Op::Ceil, Code::Ceil},   {Op::Trunc, Code::Trunc},
    {Op::Round, Code::Round}, {Op::Add, Code::Add},
    {Op::Sub, Code::Sub},     {Op::Mul, Code::Mul},
    {Op::Div, Code::Div},     {Op::Maximum, Code::Max},
    {Op::Minimum, Code::Min}, {Op::And, Code::And},
    {Op::Or, Code::Or},       {Op::Xor, Code::Xor},
    {Op::Equal, Code::Equal}, {Op::NotEqual, Code::NotEqual},
    {Op::Less, Code::Less},   {Op::LessEqual, Code::LessEqual},
});

/// Absent for an op that is not one instruction.
Value instruction_for(Op op, const std::vector<Value>& x) {
  const auto row = std::ranges::find(kInstructions, op, &std::pair<Op, Code>::first);
  return row == kInstructions.end() ? Value{} : x[0].builder->apply(row->second, x);
}

/// A constant of the type of `model`.
Value constant_like(Value model, const Scalar& value) {
  return model.builder->constant(value, model.dtype(), model.lanes());
}

/// Where the remainder of a truncating division shows that its quotient was rounded up.
Value was_rounded_up(Value remainder, Value divisor) {
  const std::optional<Scalar> known = divisor.constant();
  if (known && known->to<double>() > 0) {
    return remainder < 0;
  }
  return not_equal(remainder, 0) & ((remainder < 0) ^ (divisor < 0));
}

/// Gives a truncating division's remainder the sign of the divisor.
Value floored_remainder(Value remainder, Value divisor) {
  return select(was_rounded_up(remainder, divisor), remainder + divisor, remainder);
}

Value emit_bool(Op op, const std::vector<Value>& x) {
  switch (op) {
    case Op::Not:
      return ~x[0];
    case Op::Add:
    case Op::Maximum:
      return x[0] | x[1];
    case Op::Mul:
    case Op::Minimum:
      return x[0] & x[1];
    case Op::Less:
      return ~x[0] & x[1];
    case Op::LessEqual:
      return ~x[0] | x[1];
    default:
      return instruction_for(op, x);
  }
}

/// a / b, for operands that cannot trap. No CPU divides vectors of integers, but floats with more
/// digits than the integers truncate to the same quotient. LLVM multiplies for a constant.
Value truncated_quotient(Value a, Value b) {
  if (b.constant() || b.dtype() == DType::Int64) {
    return a / b;
  }
  const DType wide = b.dtype() == DType::Int32 ? DType::Float64 : DType::Float32;
  return convert(convert(a, wide) / convert(b, wide), a.dtype());
}

Value integer_division(Op op, Value a, Value b) {
  // Both tests fold away for a constant.
  const Value by_zero = equal(b, 0);
  const Value by_minus_one =
      graph::is_signed_integer(b.dtype()) ? equal(b, -1) : constant_like(by_zero, false);
  const Value divisor = select(by_zero, 1, select(by_minus_one, 1, b));
  const Value unguarded = truncated_quotient(a, divisor);
  const Value remainder = a - unguarded * divisor;
  const Value quotient = select(by_zero, 0, select(by_minus_one, -a, unguarded));
  switch (op) {
    case Op::Div:
      return quotient;
    case Op::FloorDiv:
      return quotient - convert(was_rounded_up(remainder, b), a.dtype());
    case Op::Fmod:
      return remainder;
    default:
      return floored_remainder(remainder, b);
  }
}

/// Squares and multiplies, for an exponent that is not negative.
Value natural_power(Value base, Value exponent) {
  Builder& builder = *base.builder;
  const Value one = constant_like(base, 1);
  if (const std::optional<Scalar> known = exponent.constant()) {
    Value product = one;
    for (auto bits = known->to<int64_t>(); bits != 0; bits >>= 1, base = base * base) {
      product = (bits & 1) != 0 ? product * base : product;
    }
    return product;
  }
  const Value product = builder.variable(one);
  const Value square = builder.variable(base);
  const Value bits_left = builder.variable(exponent);
  builder.repeat([&] {
    const Value bits = builder.read(bits_left);
    const Value factor = builder.read(square);
    builder.assign(product, builder.read(product) * select(equal(bits & 1, 0), 1, factor));
    builder.assign(square, factor * factor);
    builder.assign(bits_left, bits >> 1);
    return builder.any_lane(bits > 1);
  });
  return builder.read(product);
}

Value integer_power(Value base, Value exponent) {
  base = base.builder->broadcast(base, std::max(base.lanes(), exponent.lanes()));
  // Only 1 and -1 have whole reciprocals, and their powers go by the exponent's parity.
  const Value negative = exponent < 0;
  const Value power = natural_power(base, select(negative, exponent & 1, exponent));
  return select(negative & ~(equal(base, 1) | equal(base, -1)), 0, power);
}

Value shift(Op op, Value a, Value count) {
  const int64_t highest = 8 * size_of(a.dtype()) - 1;
  const Value in_range = (count >= 0) & (count <= highest);
  const Value safe_count = select(in_range, count, highest);
  if (op == Op::ShiftRight && graph::is_signed_integer(a.dtype())) {
    return a >> safe_count;
  }
  return select(in_range, op == Op::ShiftLeft ? a << safe_count : a >> safe_count, 0);
}

Value emit_integer(Op op, const std::vector<Value>& x) {
  switch (op) {
    case Op::Abs:
      return graph::is_signed_integer(x[0].dtype()) ? max(x[0], -x[0]) : x[0];
    case Op::Not:
      return ~x[0];
    case Op::Div:
    case Op::FloorDiv:
    case Op::Fmod:
    case Op::Remainder:
      return integer_division(op, x[0], x[1]);
    case Op::Pow:
      return integer_power(x[0], x[1]);
    case Op::ShiftLeft:
    case Op::ShiftRight:
      return shift(op, x[0], x[1]);
    case Op::Philox:
      return emit_philox(x[0], x[1]);
    default:
      return instruction_for(op, x);
  }
}

/// floor(a / b) of the exact quotient, as in Python: 1 // 0.1 is 9, though 1 / 0.1 rounds to 10.
Value float_floor_division(Value a, Value b) {
  const Value remainder = emit_function(Op::Fmod, {a, b});
  const Value truncated = (a - remainder) / b;
  const Value nearly_whole = select(was_rounded_up(remainder, b), truncated - 1, truncated);
  const Value below = apply(Code::Floor, nearly_whole);
  const Value whole = select(nearly_whole - below > 0.5, below + 1, below);
  const Value quotient = a / b;
  return select(equal(b, 0), quotient, select(equal(nearly_whole, 0), quotient * 0, whole));
}

/// Max and Min give b if either is NaN, and on a tie. What remains is to pass on a NaN in a.
Value float_extremum(Op op, Value a, Value b) {
  const std::optional<Scalar> known = b.constant();
  if (known && !std::isnan(known->to<double>())) {
    return select(op == Op::Maximum ? a <= b : a >= b, b, a);
  }
  // A word of ones is a NaN. An Or is faster than a Select, and a reduction waits for it.
  const Value bits = bitcast(instruction_for(op, {a, b}), graph::integer_of_same_size(a.dtype()));
  const Value ones = bits.builder->constant(-1, bits.dtype());
  return bitcast(bits | select(not_equal(a, a), ones, 0), a.dtype());
}

Value emit_floating(Op op, const std::vector<Value>& x) {
  switch (op) {
    case Op::FloorDiv:
      return float_floor_division(x[0], x[1]);
    case Op::Remainder:
      return floored_remainder(emit_function(Op::Fmod, x), x[1]);
    case Op::Maximum:
    case Op::Minimum:
      return float_extremum(op, x[0], x[1]);
    default:
      const Value result = instruction_for(op, x);
      return result ? result : emit_function(op, x);
  }
}

}  // namespace

Value emit_elementwise(Op op, DType operand_dtype, DType result_dtype,
                       std::span<const Value> operands) {
  expect(graph::is_elementwise(op) && graph::accepts(op, operand_dtype) &&
             std::ssize(operands) == graph::info(op).arity,
         "an elementwise op gets operands that it accepts");
  switch (op) {
    case Op::Select:
      return select(operands[0], operands[1], operands[2]);
    case Op::Cast:
      return emit_cast(operands[0], operand_dtype, result_dtype);
    case Op::Bitcast:
      return bitcast(operands[0], storage_type(result_dtype));
    default:
      break;
  }
  std::vector<Value> x;
  for (const Value& operand : operands) {
    x.push_back(widen(operand, operand_dtype));
  }
  if (is_floating(operand_dtype)) {
    return narrow(emit_floating(op, x), result_dtype);
  }
  return operand_dtype == DType::Bool ? emit_bool(op, x) : emit_integer(op, x);
}

}  // namespace frit::codegen
