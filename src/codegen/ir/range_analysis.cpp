#include "codegen/ir/range_analysis.h"

#include <bit>

namespace frit::codegen {
namespace {

__extension__ using Wide = __int128;

constexpr graph::Interval<Wide> kUnbounded{INT64_MIN, INT64_MAX};

bool is_shift(Code code) { return code >= Code::ShiftLeft && code <= Code::ShiftRightLogical; }
int shift_count(Wide count) { return static_cast<int>(std::clamp<Wide>(count, 0, 63)); }

/// Whether `evaluate` takes these operands, and so all greater ones.
bool can_evaluate(Code code, int64_t a, int64_t b) {
  return code == Code::Div || code == Code::Rem ? b > 0 : code != Code::ShiftRightLogical || a >= 0;
}

/// The result before it wraps.
Wide evaluate(Code code, Wide a, Wide b) {
  // clang-format off
  switch (code) {
    case Code::Add:       return a + b;
    case Code::Sub:       return a - b;
    case Code::Mul:       return a * b;
    case Code::Div:       return a / b;
    case Code::Rem:       return a % b;
    case Code::Min:       return std::min(a, b);
    case Code::Max:       return std::max(a, b);
    case Code::And:       return a & b;
    case Code::Or:        return a | b;
    case Code::Xor:       return a ^ b;
    case Code::Equal:     return a == b ? 1 : 0;
    case Code::NotEqual:  return a != b ? 1 : 0;
    case Code::Less:      return a < b ? 1 : 0;
    case Code::LessEqual: return a <= b ? 1 : 0;
    case Code::ShiftLeft: return a << shift_count(b);
    default:              return a >> shift_count(b);
  }
  // clang-format on
}

graph::Interval<Wide> ends_of(Code code, const IntegerRange& a, const IntegerRange& b) {
  if (!can_evaluate(code, a.low, b.low)) {
    return kUnbounded;
  }
  if (code == Code::Rem) {
    return {a.low < 0 ? 1 - b.high : 0, b.high - 1};
  }
  if (code == Code::And && (a.low >= 0 || b.low >= 0)) {
    return {0, std::min(a.low < 0 ? INT64_MAX : a.high, b.low < 0 ? INT64_MAX : b.high)};
  }
  if (code == Code::And || code == Code::Or || code == Code::Xor) {
    const Wide ones = (Wide{1} << std::bit_width<uint64_t>(a.high | b.high)) - 1;
    return a.low < 0 || b.low < 0 ? kUnbounded : graph::Interval<Wide>{0, ones};
  }
  return image(a, b, [&](int64_t x, int64_t y) { return evaluate(code, x, y); });
}

int zeros_of(Code code, const IntegerRange& a, const IntegerRange& b) {
  if (code == Code::Mul || code == Code::ShiftLeft) {
    return std::min(a.zeros + (code == Code::Mul ? b.zeros : shift_count(b.low)), 64);
  }
  if (code == Code::Div || is_shift(code)) {
    return 0;
  }
  return code == Code::And ? std::max(a.zeros, b.zeros) : std::min(a.zeros, b.zeros);
}

}  // namespace

std::optional<int64_t> fold(Code code, int64_t a, int64_t b) {
  return can_evaluate(code, a, b) ? std::optional(static_cast<int64_t>(evaluate(code, a, b)))
                                  : std::nullopt;
}

IntegerRange range_of(const Instruction& instruction, std::span<const IntegerRange> known) {
  const Code code = instruction.code;
  const DType dtype = instruction.type.dtype;
  if (!is_integer(dtype)) {
    return dtype == DType::Bool ? IntegerRange{{0, 1}} : IntegerRange{{INT64_MIN, INT64_MAX}};
  }
  // A result that may have wrapped can be anything in its dtype.
  const auto wrapped = [&](const graph::Interval<Wide>& ends, int zeros) {
    const graph::Interval<int64_t> any{graph::lowest_value(dtype).to<int64_t>(),
                                       graph::highest_value(dtype).to<int64_t>()};
    return ends.low < any.low || ends.high > any.high
               ? IntegerRange{any, zeros}
               : IntegerRange{{static_cast<int64_t>(ends.low), static_cast<int64_t>(ends.high)},
                              zeros};
  };
  const auto either = [&](const IntegerRange& a, const IntegerRange& b) {
    return wrapped({std::min(a.low, b.low), std::max(a.high, b.high)}, std::min(a.zeros, b.zeros));
  };
  const auto x = [&](int operand) { return known[instruction.operands[operand]]; };
  switch (code) {
    case Code::Constant: {
      const auto value = graph::from_bits(instruction.immediate, dtype).to<int64_t>();
      return {{value, value}, std::countr_zero(static_cast<uint64_t>(value))};
    }
    case Code::Lanes:
      return {{0, instruction.type.lanes - 1}};
    case Code::Neg:
      return wrapped(ends_of(Code::Sub, {}, x(0)), x(0).zeros);
    case Code::Convert:
    case Code::Broadcast:
      return either(x(0), x(0));
    case Code::Shuffle:
      return either(x(0), x(1));
    case Code::Select:
      return either(x(1), x(2));
    case Code::Loop:
      return wrapped({x(0).low, std::max<Wide>(x(0).high, Wide{x(1).high} + x(2).high)},
                     std::min(x(0).zeros, x(2).zeros));
    default:
      return (code >= Code::Add && code <= Code::Rem) ||
                     (code >= Code::Min && code <= Code::ShiftRightLogical)
                 ? wrapped(ends_of(code, x(0), x(1)), zeros_of(code, x(0), x(1)))
                 : wrapped(kUnbounded, 0);
  }
}

Guarantees guarantees_of(const Kernel& kernel, int id, std::span<const IntegerRange> known) {
  const Instruction& instruction = kernel.instructions[id];
  const bool shifts_far = is_shift(instruction.code) && known[instruction.operands[1]].high >= 32;
  return {.is_natural = known[id].low >= 0,
          .is_narrow = known[id].low > INT32_MIN && known[id].high <= INT32_MAX && !shifts_far,
          .alignment = 1 << std::min(known[id].zeros, 4)};
}

}  // namespace frit::codegen
