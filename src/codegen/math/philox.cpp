#include "codegen/math/philox.h"

namespace frit::codegen {
namespace {

constexpr int kRounds = 10;
constexpr std::array<int64_t, 2> kMultipliers{0xd2511f53, 0xcd9e8d57};
constexpr std::array<int64_t, 2> kKeySteps{0x9e3779b9, 0xbb67ae85};

Value low_word(Value x) { return x & int64_t{0xffffffff}; }
Value high_word(Value x) { return apply(Code::ShiftRightLogical, x, 32); }

}  // namespace

std::array<Value, 4> philox_words(std::array<Value, 4> counter, std::array<Value, 2> key) {
  for (int round = 0; round < kRounds; ++round) {
    // The mask costs nothing: it makes this the machine's 32 x 32 -> 64-bit multiplication.
    const Value first = low_word(counter[0]) * kMultipliers[0];
    const Value second = low_word(counter[2]) * kMultipliers[1];
    counter = {high_word(second) ^ (counter[1] ^ key[0]), second,
               high_word(first) ^ (counter[3] ^ key[1]), first};
    key = {key[0] + kKeySteps[0], key[1] + kKeySteps[1]};
  }
  return counter;
}

Value emit_philox(Value counter, Value key) {
  const Value zero = counter.builder->index(0);
  const auto words = philox_words({counter, high_word(counter), zero, zero}, {key, high_word(key)});
  return low_word(words[0]) | (words[1] << 32);
}

}  // namespace frit::codegen
