#include "reference/integer.h"

#include <algorithm>
#include <array>
#include <stdexcept>

namespace frit::test {
namespace {

using graph::Op;

/// Wide enough that no sum, product or quotient of two int64 values overflows.
using Wide = __int128_t;

Wide divide(Op op, Wide a, Wide b) {
  if (b == 0) {
    return 0;
  }
  const bool rounds_down = op == Op::FloorDiv || op == Op::Remainder;
  const bool is_too_high = rounds_down && a % b != 0 && (a < 0) != (b < 0);
  const Wide quotient = a / b - (is_too_high ? 1 : 0);
  return op == Op::Div || op == Op::FloorDiv ? quotient : a - quotient * b;
}

uint64_t power(int64_t base, int64_t exponent) {
  if (exponent < 0 && base != 1 && base != -1) {
    return 0;
  }
  uint64_t result = 1;
  for (int bit = 63; bit >= 0; --bit) {
    result *= result;
    result *= ((exponent >> bit) & 1) != 0 ? base : 1;
  }
  return result;
}

/// Philox4x32-10, from Salmon et al., "Parallel random numbers: as easy as 1, 2, 3".
uint64_t philox(uint64_t counter, uint64_t key) {
  const auto low = [](uint64_t word) { return word & 0xffffffff; };
  std::array<uint64_t, 4> words{low(counter), counter >> 32, 0, 0};
  for (uint64_t round = 0; round < 10; ++round) {
    const uint64_t first = words[0] * 0xD2511F53;
    const uint64_t second = words[2] * 0xCD9E8D57;
    words = {(second >> 32) ^ words[1] ^ low(key + round * 0x9E3779B9), low(second),
             (first >> 32) ^ words[3] ^ low((key >> 32) + round * 0xBB67AE85), low(first)};
  }
  return words[0] | words[1] << 32;
}

Wide wide_op(Op op, DType dtype, Wide a, Wide b) {
  const auto shift = b < 0 || b >= 8 * size_of(dtype) ? 64 : static_cast<int>(b);
  switch (op) {
    case Op::Neg:
      return -a;
    case Op::Abs:
      return a < 0 ? -a : a;
    case Op::Not:
      return dtype == DType::Bool ? 1 - a : ~a;
    case Op::Add:
      return a + b;
    case Op::Sub:
      return a - b;
    case Op::Mul:
      return a * b;
    case Op::Div:
    case Op::FloorDiv:
    case Op::Fmod:
    case Op::Remainder:
      return divide(op, a, b);
    case Op::Pow:
      return power(static_cast<int64_t>(a), static_cast<int64_t>(b));
    case Op::Maximum:
      return std::max(a, b);
    case Op::Minimum:
      return std::min(a, b);
    case Op::And:
      return a & b;
    case Op::Or:
      return a | b;
    case Op::Xor:
      return a ^ b;
    case Op::ShiftLeft:
      return a << shift;
    case Op::ShiftRight:
      return a >> shift;
    case Op::Equal:
      return static_cast<Wide>(a == b);
    case Op::NotEqual:
      return static_cast<Wide>(a != b);
    case Op::Less:
      return static_cast<Wide>(a < b);
    case Op::LessEqual:
      return static_cast<Wide>(a <= b);
    case Op::Philox:
      return philox(static_cast<uint64_t>(a), static_cast<uint64_t>(b));
    default:
      throw std::logic_error("the reference evaluator has no such op on integers");
  }
}

}  // namespace

int64_t integer_op(Op op, DType dtype, int64_t a, int64_t b) {
  return static_cast<int64_t>(wide_op(op, dtype, a, b));
}

}  // namespace frit::test
