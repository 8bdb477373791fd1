#include "schedule/memory/arena.h"

#include <algorithm>
#include <map>
#include <numeric>
#include <set>

#include "graph/ir/fail.h"
#include "graph/ir/shape.h"
#include "schedule/ir/cluster.h"
#include "schedule/ir/plan.h"

namespace frit::schedule {
namespace {

int64_t checked_sum(int64_t a, int64_t b) {
  if (a + b > graph::kMaxBytes) {
    fail("the temporaries of this computation need more than {} bytes. Use smaller tensors.",
         graph::kMaxBytes);
  }
  return a + b;
}

Dim peak_of(std::span<const Lifetime> pieces, const Shape& sizes, int steps) {
  std::vector<Dim> born(steps);
  std::vector<Dim> dead(steps);
  for (size_t piece = 0; piece < pieces.size(); ++piece) {
    born[pieces[piece].first] += sizes[piece];
    dead[pieces[piece].last] += sizes[piece];
  }
  Dim live = 0;
  Dim peak = 0;
  std::set<Dim, graph::StructuralLess> seen;
  for (int step = 0; step < steps; ++step) {
    live += born[step];
    if (live.is_constant() || seen.insert(live).second) {
      peak = max(peak, live);
    }
    live -= dead[step];
  }
  return peak;
}

/// Runs of bytes. Those that touch are one, so thousands of pieces side by side are passed at once.
class Runs {
 public:
  void add(int64_t begin, int64_t end) {
    for (auto run = begin_of_.lower_bound(begin); run != begin_of_.end() && run->second <= end;
         run = begin_of_.erase(run)) {
      begin = std::min(begin, run->second);
      end = std::max(end, run->first);
    }
    begin_of_.emplace(end, begin);
  }

  /// The end of the first run that `size` bytes at `offset` would meet, or else `offset`.
  int64_t skip(int64_t offset, int64_t size) const {
    const auto run = begin_of_.upper_bound(offset);
    return run != begin_of_.end() && run->second < offset + size ? run->first : offset;
  }

 private:
  /// By the end of each run.
  std::map<int64_t, int64_t> begin_of_;
};

/// The bytes that are taken over time, as a segment tree. Comparing each piece with all that are
/// live with it would be quadratic for a wide graph.
class Occupancy {
 public:
  explicit Occupancy(int steps) : steps_(steps), spans_(size_t{4} * steps) {}

  /// Takes the lowest bytes that are free throughout the lifetime, and returns their offset.
  int64_t take(const Lifetime& life, int64_t size) {
    std::vector<const Runs*> taken;
    walk(life, 1, 0, steps_ - 1, [&](const Span& span, bool is_covered) {
      taken.push_back(is_covered ? &span.sometime : &span.throughout);
    });
    int64_t offset = 0;
    for (int64_t tried = kAbsent; tried != offset;) {
      tried = offset;
      for (const Runs* runs : taken) {
        offset = runs->skip(offset, size);
      }
    }
    const int64_t end = checked_sum(offset, size);
    walk(life, 1, 0, steps_ - 1, [&](Span& span, bool is_covered) {
      span.sometime.add(offset, end);
      if (is_covered) {
        span.throughout.add(offset, end);
      }
    });
    return offset;
  }

 private:
  /// Neither holds the pieces that cover a larger span.
  struct Span {
    Runs throughout;
    Runs sometime;
  };

  /// Visits the largest spans that the lifetime covers, and those above them.
  template <typename Visit>
  void walk(const Lifetime& life, int span, int first, int last, const Visit& visit) {
    if (life.last < first || last < life.first) {
      return;
    }
    const bool is_covered = life.first <= first && last <= life.last;
    visit(spans_[span], is_covered);
    if (!is_covered) {
      const int middle = std::midpoint(first, last);
      walk(life, 2 * span, first, middle, visit);
      walk(life, 2 * span + 1, middle + 1, last, visit);
    }
  }

  int steps_;
  std::vector<Span> spans_;
};

/// The largest go first. While that leaves gaps, a piece that ends too high is moved to the front.
std::vector<int64_t> place(std::span<const Lifetime> pieces, const std::vector<int64_t>& sizes,
                           int steps) {
  constexpr int kMostAttempts = 24;
  constexpr double kGoodEnough = 1.01;
  double least = 0;
  std::vector<int> order = graph::first_axes(static_cast<int>(pieces.size()));
  std::ranges::stable_sort(order, std::greater(), [&](int piece) { return sizes[piece]; });
  std::vector<int64_t> best;
  int64_t lowest = INT64_MAX;
  for (int attempt = 0; attempt < kMostAttempts && !pieces.empty() &&
                        static_cast<double>(lowest) > least * kGoodEnough;
       ++attempt) {
    Occupancy occupancy(steps);
    std::vector<int64_t> offsets(pieces.size());
    for (const int piece : order) {
      offsets[piece] = occupancy.take(pieces[piece], sizes[piece]);
    }
    if (attempt == 0) {  // which has checked that the sums cannot overflow
      least = static_cast<double>(peak_of(pieces, {sizes.begin(), sizes.end()}, steps));
    }
    const auto end_of = [&](int piece) { return offsets[piece] + sizes[piece]; };
    const auto highest = std::ranges::max_element(order, {}, end_of);
    if (end_of(*highest) < lowest) {
      lowest = end_of(*highest);
      best = offsets;
    }
    std::rotate(order.begin(), highest, highest + 1);
  }
  return best;
}

/// The end of the highest piece at each step.
class Skyline {
 public:
  /// Lays a piece on top, and returns its offset.
  Dim stack(const Lifetime& life, const Dim& size) {
    const auto end = split_at(life.last + 1);
    const auto first = split_at(life.first);
    Dim offset = highest(first, end);
    first->second = offset + size;
    tops_.erase(std::next(first), end);
    return offset;
  }

  Dim height() { return highest(tops_.begin(), tops_.end()); }

 private:
  using Position = std::map<int, Dim>::iterator;

  Position split_at(int step) {
    return tops_.emplace(step, std::prev(tops_.upper_bound(step))->second).first;
  }

  static Dim highest(Position first, Position end) {
    std::set<Dim, graph::StructuralLess> seen;
    Dim top = 0;
    for (; first != end; ++first) {
      top = seen.insert(first->second).second ? max(top, first->second) : top;
    }
    return top;
  }

  /// Each holds from its step to the next one's.
  std::map<int, Dim> tops_{{0, 0}};
};

}  // namespace

ArenaLayout assign_offsets(std::span<const Lifetime> pieces) {
  // No typical size may overflow the total, as the real ones may be far smaller.
  constexpr int64_t kLargestTypical = int64_t{1} << 40;
  Shape sizes;
  std::vector<int64_t> numbers;
  int steps = 0;
  for (const Lifetime& piece : pieces) {
    const Dim& size = sizes.emplace_back(round_up(piece.bytes, kAlignment));
    numbers.push_back(size.is_constant()
                          ? size.value()
                          : std::clamp(size_hint(size), kAlignment, kLargestTypical));
    steps = std::max(steps, piece.last + 1);
  }
  const std::vector<int64_t> offsets = place(pieces, numbers, steps);
  ArenaLayout layout{.offsets = {offsets.begin(), offsets.end()},
                     .lower_bound = peak_of(pieces, sizes, steps)};
  if (graph::is_constant(sizes)) {
    for (size_t piece = 0; piece < pieces.size(); ++piece) {
      layout.bytes = max(layout.bytes, offsets[piece] + numbers[piece]);
    }
    return layout;
  }
  std::vector<int> upward = graph::first_axes(static_cast<int>(pieces.size()));
  std::ranges::stable_sort(upward, {}, [&](int piece) { return offsets[piece]; });
  Skyline skyline;
  for (const int piece : upward) {
    layout.offsets[piece] = skyline.stack(pieces[piece], sizes[piece]);
  }
  layout.bytes = skyline.height();
  return layout;
}

}  // namespace frit::schedule
