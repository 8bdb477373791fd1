#include "codegen/gpu/cuda/range_analysis.h"

#include <algorithm>
#include <bit>
#include <initializer_list>

#include "graph/ir/dtype.h"

namespace frit::codegen::cuda {
namespace {

__extension__ using Wide = __int128;

constexpr int kAllZeros = 64;

/// A result that may have wrapped can be anything in its dtype.
Facts spanning(DType dtype, std::initializer_list<Wide> ends, int zeros) {
  const Facts any{graph::lowest_value(dtype).to<int64_t>(),
                  graph::highest_value(dtype).to<int64_t>(), std::min(zeros, kAllZeros)};
  const auto [low, high] = std::minmax(ends);
  return low < any.low || high > any.high
             ? any
             : Facts{static_cast<int64_t>(low), static_cast<int64_t>(high), any.zeros};
}

Facts unknown(DType dtype, int zeros = 0) { return spanning(dtype, {Wide{INT64_MIN} - 1}, zeros); }

Facts of_bitwise(Code code, DType dtype, const Facts& a, const Facts& b) {
  if (code == Code::And) {
    const int zeros = std::max(a.zeros, b.zeros);
    return a.low < 0 && b.low < 0
               ? unknown(dtype, zeros)
               : spanning(
                     dtype,
                     {0, std::min(a.low < 0 ? INT64_MAX : a.high, b.low < 0 ? INT64_MAX : b.high)},
                     zeros);
  }
  const int zeros = std::min(a.zeros, b.zeros);
  const int width = std::bit_width<uint64_t>(a.high | b.high);
  return a.low < 0 || b.low < 0 ? unknown(dtype, zeros)
                                : spanning(dtype, {0, (Wide{1} << width) - 1}, zeros);
}

Facts of_shift(Code code, DType dtype, const Facts& a, const Facts& count) {
  const auto least = static_cast<int>(std::clamp<int64_t>(count.low, 0, 63));
  const auto most = static_cast<int>(std::clamp<int64_t>(count.high, 0, 63));
  if (code == Code::ShiftLeft) {
    const Wide small = Wide{1} << least;
    const Wide large = Wide{1} << most;
    return spanning(dtype, {a.low * small, a.low * large, a.high * small, a.high * large},
                    a.zeros + least);
  }
  return code == Code::ShiftRightLogical && a.low < 0
             ? unknown(dtype)
             : spanning(dtype, {a.low >> least, a.low >> most, a.high >> least, a.high >> most}, 0);
}

Facts of_binary(Code code, DType dtype, const Facts& a, const Facts& b) {
  const int zeros = std::min(a.zeros, b.zeros);
  const Wide low = a.low;
  const Wide high = a.high;
  switch (code) {
    case Code::Add:
      return spanning(dtype, {low + b.low, high + b.high}, zeros);
    case Code::Sub:
      return spanning(dtype, {low - b.high, high - b.low}, zeros);
    case Code::Mul:
      return spanning(dtype, {low * b.low, low * b.high, high * b.low, high * b.high},
                      a.zeros + b.zeros);
    case Code::Div:
      return b.low > 0
                 ? spanning(dtype, {low / b.low, low / b.high, high / b.low, high / b.high}, 0)
                 : unknown(dtype);
    case Code::Rem:
      return b.low > 0 ? spanning(dtype, {a.low < 0 ? 1 - b.high : 0, b.high - 1}, zeros)
                       : unknown(dtype);
    case Code::Min:
      return {std::min(a.low, b.low), std::min(a.high, b.high), zeros};
    case Code::Max:
      return {std::max(a.low, b.low), std::max(a.high, b.high), zeros};
    case Code::And:
    case Code::Or:
    case Code::Xor:
      return of_bitwise(code, dtype, a, b);
    default:
      return of_shift(code, dtype, a, b);
  }
}

Facts of_instruction(const Kernel& kernel, const Instruction& instruction,
                     const std::vector<Facts>& known) {
  const DType dtype = instruction.type.dtype;
  const auto x = [&](int operand) { return known[instruction.operands[operand]]; };
  const auto either = [&](const Facts& a, const Facts& b) {
    return spanning(dtype, {a.low, a.high, b.low, b.high}, std::min(a.zeros, b.zeros));
  };
  switch (instruction.code) {
    case Code::Constant: {
      const auto value = graph::from_bits(instruction.immediate, dtype).to<int64_t>();
      return {value, value, std::countr_zero(static_cast<uint64_t>(value))};
    }
    case Code::Lanes:
      return {0, instruction.type.lanes - 1};
    case Code::FirstTask:
      return {0, instruction.immediate - 1};
    case Code::Thread:
      return {0, kernel.threads - 1};
    case Code::Neg:
      return of_binary(Code::Sub, dtype, {0, 0, kAllZeros}, x(0));
    case Code::Convert:
    case Code::Broadcast:
      return either(x(0), x(0));
    case Code::Shuffle:
      return either(x(0), x(1));
    case Code::Select:
      return either(x(1), x(2));
    case Code::Loop:
      return spanning(dtype, {x(0).low, x(0).high, Wide{x(1).high} + x(2).high},
                      std::min(x(0).zeros, x(2).zeros));
    case Code::Add:
    case Code::Sub:
    case Code::Mul:
    case Code::Div:
    case Code::Rem:
      return of_binary(instruction.code, dtype, x(0), x(1));
    default:
      return instruction.code >= Code::Min && instruction.code <= Code::ShiftRightLogical
                 ? of_binary(instruction.code, dtype, x(0), x(1))
                 : unknown(dtype);
  }
}

}  // namespace

// An instruction is made after its operands, so one pass in that order finds them all.
std::vector<Facts> facts_of(const Kernel& kernel) {
  std::vector<Facts> facts;
  facts.reserve(kernel.instructions.size());
  for (const Instruction& instruction : kernel.instructions) {
    const DType dtype = instruction.type.dtype;
    facts.push_back(is_integer(dtype)      ? of_instruction(kernel, instruction, facts)
                    : dtype == DType::Bool ? Facts{0, 1}
                                           : Facts{});
  }
  return facts;
}

}  // namespace frit::codegen::cuda
