#include "schedule/arena.h"

#include <algorithm>
#include <map>
#include <numeric>

#include "graph/fail.h"
#include "graph/shape.h"
#include "schedule/plan.h"

namespace frit::schedule {
namespace {

int64_t checked_sum(int64_t a, int64_t b) {
  if (a + b > graph::kMaxBytes) {
    fail("the temporaries of this computation need more than {} bytes. Use smaller tensors.",
         graph::kMaxBytes);
  }
  return a + b;
}

int64_t peak_of(std::span<const Lifetime> pieces, const std::vector<int64_t>& sizes, int steps) {
  std::vector<int64_t> born(steps);
  std::vector<int64_t> dead(steps);
  for (size_t piece = 0; piece < pieces.size(); ++piece) {
    born[pieces[piece].first] = checked_sum(born[pieces[piece].first], sizes[piece]);
    dead[pieces[piece].last] = checked_sum(dead[pieces[piece].last], sizes[piece]);
  }
  int64_t live = 0;
  int64_t peak = 0;
  for (int step = 0; step < steps; ++step) {
    live = checked_sum(live, born[step]);
    peak = std::max(peak, live);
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

}  // namespace

ArenaLayout assign_offsets(std::span<const Lifetime> pieces) {
  std::vector<int64_t> sizes;
  int steps = 0;
  for (const Lifetime& piece : pieces) {
    sizes.push_back(round_up(piece.bytes, kAlignment));
    steps = std::max(steps, piece.last + 1);
  }
  ArenaLayout layout{.offsets = std::vector<int64_t>(pieces.size()),
                     .lower_bound = peak_of(pieces, sizes, steps)};
  std::vector<int> by_size(pieces.size());
  std::iota(by_size.begin(), by_size.end(), 0);
  std::ranges::stable_sort(by_size, std::greater(), [&](int piece) { return sizes[piece]; });
  Occupancy occupancy(steps);
  for (const int piece : by_size) {
    layout.offsets[piece] = occupancy.take(pieces[piece], sizes[piece]);
    layout.bytes = std::max(layout.bytes, layout.offsets[piece] + sizes[piece]);
  }
  return layout;
}

}  // namespace frit::schedule
