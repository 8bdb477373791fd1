#include "schedule/tiling.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <numeric>

#include "schedule/arena.h"
#include "schedule/blocking.h"
#include "schedule/cost.h"
#include "schedule/loops.h"
#include "schedule/plan.h"

namespace frit::schedule {
namespace {

/// A reduction is cut into chunks until there are this many tasks.
constexpr int64_t kMostChunks = 64;
/// Tiles this much slower than the best end the search, as smaller ones only get worse.
constexpr double kHopeless = 1.5;
/// A stage with this many times fewer points than another may waste lanes for the other's sake.
constexpr double kMinorShare = 32;

void find_granules(const Pipeline& pipeline, Cluster& cluster, const Target& target) {
  double most_points = 0;
  for (const Member& member : cluster.members) {
    most_points = std::max(most_points, pipeline.stages[member.stage].points());
  }
  for (const Member& member : cluster.members) {
    const Stage& stage = pipeline.stages[member.stage];
    const auto keep_whole = [&](int axis, int64_t granule) {
      if (axis != kAbsent && member.spans[axis].tile_axis != kAbsent) {
        int64_t& known = cluster.axes[member.spans[axis].tile_axis].granule;
        known = std::lcm(known, granule);
      }
    };
    if (stage.kind == Stage::Kind::Contract) {
      const RegisterTile tile = register_tile(pipeline.values[stage.value].dtype, target);
      keep_whole(std::bit_width(stage.rows) - 1, tile.rows);
      keep_whole(std::bit_width(stage.columns) - 1, tile.columns());
    } else if (stage.points() * kMinorShare > most_points) {
      // Threads then write no cache line in common either.
      const int64_t line = kAlignment / size_of(pipeline.values[stage.value].dtype);
      keep_whole(stage.loops.vector_axis, std::max<int64_t>(stage.loops.lanes, line));
      keep_whole(stage.loops.transposed_axis, line);
      keep_whole(stage.loops.jammed_axis, kJammedRows);
    }
  }
}

/// The sizes that cut an axis evenly into 1, 2, 3, 4, 6, 8, 12, ... tiles.
std::vector<int64_t> ladder_of(const TileAxis& axis) {
  std::vector<int64_t> sizes{axis.extent};
  for (int64_t parts = 2; sizes.back() > axis.granule;
       parts += parts == 2 ? 1 : std::bit_floor<uint64_t>(parts) / 2) {
    const int64_t size = round_up(ceil_divide(axis.extent, parts), axis.granule);
    if (size < sizes.back()) {
      sizes.push_back(size);
    }
  }
  return sizes;
}

class TileSearch {
 public:
  TileSearch(const Dataflow& flow, Cluster& cluster, const Target& target, bool may_accumulate)
      : cluster_(cluster), model_(flow, cluster, target) {
    for (const TileAxis& axis : cluster.axes) {
      ladders_.push_back(may_accumulate || !axis.reduces ? ladder_of(axis)
                                                         : std::vector{axis.extent});
    }
    best_.assign(ladders_.size(), 0);
  }

  void run() {
    least_ = cycles_at(best_);
    descend();
    for (size_t axis = 0; axis < best_.size(); ++axis) {
      for (Rungs alone(best_.size()); alone[axis] < std::ssize(ladders_[axis]); ++alone[axis]) {
        consider(alone);
      }
    }
    while (improve()) {
    }
    cycles_at(best_);
    cluster_.estimate = model_.estimate();
  }

 private:
  /// For each axis, a place in its ladder.
  using Rungs = std::vector<int>;

  double cycles_at(const Rungs& rungs) {
    int accumulated = 0;
    for (size_t n = 0; n < rungs.size(); ++n) {
      if (rungs[n] < 0 || rungs[n] >= std::ssize(ladders_[n])) {
        return INFINITY;
      }
      TileAxis& axis = cluster_.axes[n];
      axis.size = ladders_[n][rungs[n]];
      axis.chunk = axis.size;
      accumulated += axis.reduces && axis.is_cut() ? 1 : 0;
    }
    if (accumulated == 1) {
      TileAxis& axis = cluster_.axes[cluster_.accumulated_axis()];
      const int64_t others = cluster_.tasks() / ceil_divide(axis.extent, axis.size);
      const int64_t chunks = std::max<int64_t>(kMostChunks / others, 2);
      axis.chunk = round_up(ceil_divide(axis.extent, chunks), axis.size);
    }
    return accumulated > 1 ? INFINITY : model_.estimate().cycles;
  }

  double consider(const Rungs& rungs) {
    const double cycles = cycles_at(rungs);
    if (cycles < least_) {
      least_ = cycles;
      best_ = rungs;
    }
    return cycles;
  }

  /// Shrinks whichever axis then gives the least time, again and again, and past small rises.
  void descend() {
    for (Rungs rungs = best_;;) {
      int chosen = kAbsent;
      double chosen_cycles = least_ * kHopeless;
      for (int axis = 0; axis < std::ssize(rungs); ++axis) {
        ++rungs[axis];
        if (const double cycles = consider(rungs); cycles < chosen_cycles) {
          chosen = axis;
          chosen_cycles = cycles;
        }
        --rungs[axis];
      }
      if (chosen == kAbsent) {
        return;
      }
      ++rungs[chosen];
    }
  }

  /// Trades one axis against another.
  bool improve() {
    const Rungs start = best_;
    for (size_t a = 0; a < start.size(); ++a) {
      for (size_t b = 0; b < start.size(); ++b) {
        for (const auto& [down, up] : {std::pair(1, 1), {2, 1}, {1, 2}, {2, 2}}) {
          Rungs rungs = start;
          rungs[a] += down;
          rungs[b] -= up;
          consider(rungs);
        }
      }
    }
    return best_ != start;
  }

  Cluster& cluster_;
  CostModel model_;
  std::vector<std::vector<int64_t>> ladders_;
  Rungs best_;
  double least_ = 0;
};

Layout tile_layout(const Stage& stage, const ValueInfo& value, std::span<const int64_t> lengths) {
  Shape shape(lengths.begin(), lengths.begin() + value.shape.rank());
  const std::vector<int> order = value.layout->order();
  if (stage.kind == Stage::Kind::Sort) {
    shape[stage.axis] = value.shape[stage.axis];
  }
  if (stage.loops.transposed_axis != kAbsent && !order.empty()) {
    shape[order.back()] = spread_pitch(shape[order.back()], value.dtype);
  }
  return Layout::dense(shape, order);
}

}  // namespace

void choose_tiles(const Dataflow& flow, Cluster& cluster, const Target& target) {
  find_granules(flow.pipeline, cluster, target);
  TileSearch(flow, cluster, target, true).run();
}

void fit_to_threads(const Dataflow& flow, Cluster& cluster, const Target& target) {
  if (cluster.accumulated_axis() == kAbsent) {
    TileSearch(flow, cluster, target, false).run();
  } else {
    cluster.estimate.workers = static_cast<int>(
        std::min<int64_t>(cluster.estimate.workers > 1 ? target.threads : 1, cluster.tasks()));
  }
}

void place_scratch(const Dataflow& flow, Cluster& cluster, const Target& target) {
  std::vector<Lifetime> pieces;
  std::vector<int64_t*> offsets;
  std::vector<int64_t> lengths;
  for (int place = 0; place < std::ssize(cluster.members); ++place) {
    Member& member = cluster.members[place];
    const Stage& stage = flow.pipeline.stages[member.stage];
    const ValueInfo& value = flow.pipeline.values[stage.value];
    const auto reserve = [&](int64_t& offset, int64_t bytes, int last) {
      pieces.push_back({bytes, place, last});
      offsets.push_back(&offset);
    };
    int last_reader = place;
    for (int later = place; member.home == Home::Tile && later < std::ssize(cluster.members);
         ++later) {
      last_reader = flow.pipeline.stages[cluster.members[later].stage].loads(stage.value)
                        ? later
                        : last_reader;
    }
    cluster.tile_lengths(member, stage, lengths);
    const int64_t size = size_of(value.dtype);
    if (stage.kind == Stage::Kind::Contract) {
      const ContractBlocks blocks = block_contraction(stage, value.dtype, lengths, target);
      member.tile_layout = Layout::strided(value.shape, blocks.result.strides);
      reserve(member.tile_offset, blocks.result.elements * size, last_reader);
      reserve(member.work_offset, (blocks.left.elements + blocks.right.elements) * size, place);
    } else if (member.home == Home::Tile) {
      member.tile_layout = tile_layout(stage, value, lengths);
      reserve(member.tile_offset, member.tile_layout.span() * size, last_reader);
    }
    if (stage.kind == Stage::Kind::Sort) {
      reserve(member.work_offset, lengths[stage.axis] * 2 * size, place);
    }
  }
  const ArenaLayout layout = assign_offsets(pieces);
  for (size_t piece = 0; piece < pieces.size(); ++piece) {
    *offsets[piece] = layout.offsets[piece];
  }
  cluster.scratch_bytes = layout.bytes;
}

}  // namespace frit::schedule
