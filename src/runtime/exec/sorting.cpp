#include "runtime/exec/sorting.h"

#include <algorithm>
#include <array>
#include <bit>
#include <numeric>
#include <span>
#include <utility>

namespace frit::runtime {
namespace {

/// The leading bits of a key, above its position. So no two are equal.
using Item = uint64_t;
using Items = std::span<Item>;

/// The counts and the places being written then fit in the first cache.
constexpr int kWidestDigit = 11;
/// Keys that agree in so many bits are rare, and are compared afterwards.
constexpr int kMostKeyBits = 3 * kWidestDigit;
/// Up to this, comparing all pairs without a branch is the fastest.
constexpr size_t kFewItems = 32;
/// A heap of such a share of the keys turns nearly every other away with one comparison.
constexpr int64_t kHeapShare = 256;

using Counts = std::array<size_t, (1 << kWidestDigit) + 1>;

/// How many items come before each value of a digit.
void find_starts(Items items, int shift, int bits, Counts& starts) {
  const size_t values = size_t{1} << bits;
  std::fill_n(starts.begin(), values + 1, 0);
  for (const Item item : items) {
    ++starts[((item >> shift) & (values - 1)) + 1];
  }
  std::partial_sum(starts.begin(), starts.begin() + values + 1, starts.begin());
}

int digit_for(size_t count) { return std::clamp<int>(std::bit_width(count) - 1, 4, kWidestDigit); }

/// Takes items in the order of their positions. The result lies where they did, or at `spare`.
Items sorted(Items items, Item* spare, int low_bit, int bits) {
  if (items.size() <= kFewItems) {
    for (const Item item : items) {
      size_t rank = 0;
      for (const Item other : items) {
        rank += other < item ? 1 : 0;
      }
      spare[rank] = item;
    }
    return {spare, items.size()};
  }
  Counts starts;
  const int widest = digit_for(items.size());
  for (int passes = (bits + widest - 1) / widest; passes > 0; --passes) {
    const int digit = bits / passes;
    find_starts(items, low_bit, digit, starts);
    for (const Item item : items) {
      spare[starts[(item >> low_bit) & ((Item{1} << digit) - 1)]++] = item;
    }
    items = {std::exchange(spare, items.data()), items.size()};
    low_bit += digit;
    bits -= digit;
  }
  return items;
}

/// Keeps the items whose digit is that of some wanted rank. Returns the rank of the least.
size_t keep_wanted(Items& items, int shift, int bits, size_t first, size_t end) {
  Counts starts;
  find_starts(items, shift, bits, starts);
  const auto digit_of = [&](size_t rank) -> size_t {
    return std::upper_bound(starts.begin(), starts.begin() + (1 << bits), rank) - starts.begin() -
           1;
  };
  const size_t lowest = digit_of(first);
  const size_t spread = digit_of(end - 1) - lowest;
  size_t kept = 0;
  for (const Item item : items) {
    items[kept] = item;
    kept += (item >> shift) - lowest <= spread ? 1 : 0;
  }
  items = items.first(kept);
  return starts[lowest];
}

/// Gives up, and returns false, if the keys keep falling.
bool select_by_heap(std::span<int64_t> keys, std::span<std::array<int64_t, 2>> heap) {
  int64_t position = 0;
  for (auto& pair : heap) {
    pair = {keys[position], position};
    ++position;
  }
  std::ranges::make_heap(heap);
  int64_t patience = std::ssize(keys) / 16;
  for (int64_t limit = heap[0][0]; position < std::ssize(keys); ++position) {
    if (keys[position] < limit) {
      if (--patience < 0) {
        return false;
      }
      std::ranges::pop_heap(heap);
      heap.back() = {keys[position], position};
      std::ranges::push_heap(heap);
      limit = heap[0][0];
    }
  }
  std::ranges::sort_heap(heap);
  std::ranges::transform(heap, keys.begin(), [](const auto& pair) { return pair[1]; });
  return true;
}

}  // namespace

void sort_keys(int64_t* work, int64_t count, int64_t first, int64_t end) {
  const std::span keys(work, count);
  if (first >= end ||
      (end * kHeapShare <= count &&
       select_by_heap(keys, {reinterpret_cast<std::array<int64_t, 2>*>(work + count),
                             static_cast<size_t>(end)}))) {
    return;
  }
  int64_t least = keys[0];
  int64_t most = least;
  for (const int64_t key : keys) {
    least = std::min(least, key);
    most = std::max(most, key);
  }
  const int low_bit = std::bit_width<Item>(count - 1);
  const int all_bits = std::bit_width(static_cast<Item>(most) - static_cast<Item>(least));
  const int bits = std::min({all_bits, kMostKeyBits, 64 - low_bit});
  Items items(reinterpret_cast<Item*>(work + count), count);
  for (Item position = 0; Item& item : items) {
    const Item key = static_cast<Item>(keys[position]) - static_cast<Item>(least);
    item = (key >> (all_bits - bits) << low_bit) | position++;
  }
  size_t skipped = 0;
  if (const int digit = digit_for(count);
      items.size() > kFewItems && 2 * (end - first) <= count && bits > digit) {
    skipped = keep_wanted(items, low_bit + bits - digit, digit, first, end);
  }
  items = sorted(items, items.data() + count, low_bit, bits);

  const auto position_of = [&](Item item) {
    return static_cast<int64_t>(item & ((Item{1} << low_bit) - 1));
  };
  for (auto run = items.begin(); bits < all_bits && run != items.end();) {
    const auto next = std::find_if(run + 1, items.end(),
                                   [&](Item item) { return (item ^ *run) >> low_bit != 0; });
    std::ranges::sort(std::exchange(run, next), next, {},
                      [&](Item item) { return std::pair(keys[position_of(item)], item); });
  }
  std::ranges::transform(items.subspan(first - skipped, end - first), work + first, position_of);
}

}  // namespace frit::runtime
