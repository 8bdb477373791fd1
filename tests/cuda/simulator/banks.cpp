#include "banks.h"

#include <algorithm>

namespace frit::simulator {
namespace {

constexpr size_t kBanks = 32;
constexpr size_t kWordBytes = 4;

}  // namespace

void BankCounter::add(unsigned thread, uintptr_t site, size_t offset, size_t bytes) {
  const size_t lanes = kBanks * kWordBytes / std::max(bytes, kWordBytes);
  std::set<size_t>& words = words_[{thread / lanes, site, visits_[{thread, site}]++}];
  for (size_t byte = offset; byte < offset + bytes; byte += kWordBytes) {
    words.insert(byte / kWordBytes);
  }
}

int64_t BankCounter::take_conflicts() {
  int64_t conflicts = 0;
  for (const auto& [access, words] : words_) {
    std::array<int, kBanks> asked{};
    for (const size_t word : words) {
      ++asked[word % kBanks];
    }
    conflicts += std::ranges::max(asked) - 1;
  }
  words_.clear();
  visits_.clear();
  return conflicts;
}

}  // namespace frit::simulator
