#pragma once

#include <cstdint>
#include <initializer_list>
#include <iterator>
#include <random>
#include <utility>
#include <vector>

namespace frit::test {

/// Seeded choices. The standard's distributions differ between libraries, so none is used.
class Dice {
 public:
  explicit Dice(uint64_t seed) : engine_(seed) {}

  uint64_t bits() { return engine_(); }
  int below(int64_t limit) { return static_cast<int>(bits() % limit); }
  /// Both ends are included.
  int between(int64_t low, int64_t high) { return static_cast<int>(low + below(high - low + 1)); }
  bool percent(int chance) { return below(100) < chance; }

  template <typename Range>
  auto one_of(const Range& choices) {
    return *std::next(std::begin(choices), below(std::ssize(choices)));
  }
  template <typename T>
  T one_of(std::initializer_list<T> choices) {
    return choices.begin()[below(std::ssize(choices))];
  }

  template <typename T>
  std::vector<T> shuffled(std::vector<T> items) {
    for (auto left = std::ssize(items); left > 1; --left) {
      std::swap(items[left - 1], items[below(left)]);
    }
    return items;
  }

 private:
  std::mt19937_64 engine_;
};

}  // namespace frit::test
