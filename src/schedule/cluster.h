/// A cluster is one kernel: a nest of tile axes, and stages that each do their share of a tile.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "schedule/stage.h"

namespace frit::schedule {

inline int64_t ceil_divide(int64_t a, int64_t b) { return (a + b - 1) / b; }
inline int64_t round_up(int64_t a, int64_t multiple) { return ceil_divide(a, multiple) * multiple; }

/// Where a stage's value lives. The fourth home, inlined, is that of what has no stage.
enum class Home : uint8_t { Tile, Accumulator, Slot };

struct TileAxis {
  int64_t extent = 1;
  /// Of each tile but the last.
  int64_t size = 1;
  /// One task walks this many positions, tile after tile. It exceeds `size` only where `reduces`.
  int64_t chunk = 1;
  /// Sizes are multiples of this, which keeps vectors and register tiles whole.
  int64_t granule = 1;
  /// Some member reduces over it, and so becomes an accumulator if it is cut.
  bool reduces = false;

  bool is_cut() const { return size < extent; }
};

/// The part of a stage's axis that a tile covers: the tile's own, with both ends moved by a halo.
struct Span {
  int tile_axis = kAbsent;
  int64_t low = 0;
  int64_t high = 0;

  bool has_halo() const { return low != 0 || high != 0; }
};

struct Member {
  int stage = kAbsent;
  Home home = Home::Slot;
  /// For each axis of the stage.
  std::vector<Span> spans = {};
  /// The value in scratch, from the tile's first position. A contraction always has one.
  Layout tile_layout = {};
  int64_t tile_offset = kAbsent;
  /// Of what the stage needs only while it runs: packed operands, or the pairs that it sorts.
  int64_t work_offset = kAbsent;
};

struct Estimate {
  double cycles = 0;
  /// To and from slots.
  double bytes = 0;
  double flops = 0;
  double scratch_bytes = 0;
  int workers = 1;
  bool fits = true;
};

struct Cluster {
  /// In the order in which they run within a tile.
  std::vector<Member> members;
  /// Outermost first.
  std::vector<TileAxis> axes;
  /// Why an axis that was a candidate is not among them.
  std::string obstacle;
  Estimate estimate;
  int64_t scratch_bytes = 0;

  int64_t tasks() const;
  /// The axis that members accumulate over, or kAbsent.
  int accumulated_axis() const;
  /// The most positions of each of the member's axes that one tile covers.
  void tile_lengths(const Member& member, const Stage& stage, std::vector<int64_t>& lengths) const;
};

/// A merge of the clusters of two stages that was not made.
struct Refusal {
  int first = kAbsent;
  int second = kAbsent;
  std::string reason;
};

}  // namespace frit::schedule
