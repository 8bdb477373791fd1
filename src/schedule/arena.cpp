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

/// For each piece, the others that are live at some time with it. Also finds the peak.
std::vector<std::vector<int>> find_overlaps(std::span<const Lifetime> pieces,
                                            const std::vector<int64_t>& sizes, int64_t& peak) {
  std::vector<int> by_start(pieces.size());
  std::iota(by_start.begin(), by_start.end(), 0);
  std::ranges::stable_sort(by_start, {}, [&](int piece) { return pieces[piece].first; });
  std::vector<std::vector<int>> overlaps(pieces.size());
  std::multimap<int, int> live_until;
  int64_t live = 0;
  for (const int piece : by_start) {
    while (!live_until.empty() && live_until.begin()->first < pieces[piece].first) {
      live -= sizes[live_until.extract(live_until.begin()).mapped()];
    }
    for (const auto& [last, other] : live_until) {
      overlaps[piece].push_back(other);
      overlaps[other].push_back(piece);
    }
    live_until.emplace(pieces[piece].last, piece);
    live = checked_sum(live, sizes[piece]);
    peak = std::max(peak, live);
  }
  return overlaps;
}

}  // namespace

ArenaLayout assign_offsets(std::span<const Lifetime> pieces) {
  std::vector<int64_t> sizes;
  for (const Lifetime& piece : pieces) {
    sizes.push_back(round_up(piece.bytes, kAlignment));
  }
  ArenaLayout layout{.offsets = std::vector<int64_t>(pieces.size(), kAbsent)};
  std::vector<std::vector<int>> overlaps = find_overlaps(pieces, sizes, layout.lower_bound);
  std::vector<int> by_size(pieces.size());
  std::iota(by_size.begin(), by_size.end(), 0);
  std::ranges::stable_sort(by_size, std::greater(), [&](int piece) { return sizes[piece]; });
  for (const int piece : by_size) {
    std::vector<int>& neighbours = overlaps[piece];
    std::erase_if(neighbours, [&](int other) { return layout.offsets[other] == kAbsent; });
    std::ranges::sort(neighbours, {}, [&](int other) { return layout.offsets[other]; });
    int64_t offset = 0;
    for (const int other : neighbours) {
      if (offset + sizes[piece] <= layout.offsets[other]) {
        break;
      }
      offset = std::max(offset, layout.offsets[other] + sizes[other]);
    }
    layout.offsets[piece] = offset;
    layout.bytes = std::max(layout.bytes, checked_sum(offset, sizes[piece]));
  }
  return layout;
}

}  // namespace frit::schedule
