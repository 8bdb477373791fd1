/// Interval arithmetic, for sizes, for indices and for the integers of a kernel.
#pragma once

#include <algorithm>

namespace frit::graph {

/// Both ends are included. They are numbers, or Dims.
template <typename End>
struct Interval {
  End low = 0;
  End high = 0;

  Interval& operator+=(const Interval& other) {
    low += other.low;
    high += other.high;
    return *this;
  }
};

/// The values of a function that is monotonic in each operand while the other is held, as a sum, a
/// product or a minimum is. Its extremes then lie at the corners.
template <typename End, typename Function>
auto image(const Interval<End>& a, const Interval<End>& b, Function f) {
  const auto [low, high] =
      std::minmax({f(a.low, b.low), f(a.low, b.high), f(a.high, b.low), f(a.high, b.high)});
  return Interval<decltype(f(a.low, b.low))>{low, high};
}

}  // namespace frit::graph
