#include "reference/order.h"

#include <algorithm>
#include <numeric>

namespace frit::test {
namespace {

/// An element's earliest and latest place in the order. A long double holds any int64, and has room
/// beyond the infinities of the dtypes for NaN.
struct Key {
  long double earliest;
  long double latest;
};

Key key_of(const Estimate& x, DType dtype, bool descending) {
  constexpr long double kInfinity = 0x1p2000L;
  const auto place = [&](double value) {
    return std::isnan(value) ? 2 * kInfinity
                             : std::clamp<long double>(value, -kInfinity, kInfinity);
  };
  Key key{-3 * kInfinity, 3 * kInfinity};
  if (x.known) {
    key = is_floating(dtype)
              ? Key{place(x.low), place(x.high)}
              : Key{static_cast<long double>(x.integer), static_cast<long double>(x.integer)};
  }
  return descending ? Key{-key.latest, -key.earliest} : key;
}

}  // namespace

Estimate position_of_extreme(std::span<const Estimate> row, DType dtype, graph::Op combiner) {
  std::vector<Key> keys;
  for (const Estimate& x : row) {
    keys.push_back(
        key_of(x, dtype, combiner == graph::Op::Maximum || (is_floating(dtype) && x.is_nan())));
  }
  const int64_t best = std::ranges::min_element(keys, {}, &Key::latest) - keys.begin();
  for (int64_t i = 0; i < std::ssize(keys); ++i) {
    if (i < best ? keys[i].earliest <= keys[best].latest
                 : i > best && keys[i].earliest < keys[best].latest) {
      return unknown();
    }
  }
  return whole_number(best, DType::Int64);
}

Estimates sorted_positions(std::span<const Estimate> row, DType dtype, bool descending) {
  std::vector<Key> keys;
  for (const Estimate& x : row) {
    keys.push_back(key_of(x, dtype, descending));
  }
  std::vector<int64_t> order(row.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, {}, [&](int64_t i) { return keys[i].earliest; });

  // A run of keys that touch is in a sure order only if they are all one number.
  Estimates positions;
  for (size_t begin = 0, end = 1; begin < order.size(); begin = end++) {
    long double latest = keys[order[begin]].latest;
    for (; end < order.size() && keys[order[end]].earliest <= latest; ++end) {
      latest = std::max(latest, keys[order[end]].latest);
    }
    const bool is_sure = end == begin + 1 || latest == keys[order[begin]].earliest;
    for (size_t i = begin; i < end; ++i) {
      positions.push_back(is_sure ? whole_number(order[i], DType::Int64) : unknown());
    }
  }
  return positions;
}

}  // namespace frit::test
