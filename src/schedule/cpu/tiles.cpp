#include "schedule/cpu/tiles.h"

#include <algorithm>
#include <bit>
#include <numeric>

#include "schedule/cpu/blocking.h"
#include "schedule/cpu/contraction.h"
#include "schedule/cpu/cost.h"
#include "schedule/cpu/symbolic_tiles.h"
#include "schedule/ir/plan.h"
#include "schedule/memory/scratch.h"
#include "schedule/tiling/tile_search.h"

namespace frit::schedule::cpu {
namespace {

/// Merges and the chunks of reductions decide how sums are ordered. They are chosen for this many
/// threads whatever the machine has, so that results do not change with the number of threads.
constexpr int kNominalThreads = 4;
/// Enough tasks for the threads of a large machine.
constexpr int64_t kMostChunks = 64;
/// A stage with this many times fewer points than another may waste lanes for the other's sake.
constexpr double kMinorShare = 32;

void find_granules(const Pipeline& pipeline, Cluster& cluster) {
  double most_points = 0;
  for (const Member& member : cluster.members) {
    most_points = std::max(most_points, pipeline.stage(member.stage).points());
  }
  for (const Member& member : cluster.members) {
    const Stage& stage = pipeline.stage(member.stage);
    const auto keep_whole = [&](int axis, int64_t granule) {
      if (axis != kAbsent && member.spans[axis].tile_axis != kAbsent &&
          member.spans[axis].scale == 1) {
        int64_t& known = cluster.axes[member.spans[axis].tile_axis].granule;
        known = std::lcm(known, granule);
      }
    };
    if (stage.is<Contract>()) {
      const RegisterTile& tile = stage.contract().tile;
      keep_whole(std::bit_width(stage.rows()) - 1, tile.rows);
      const int inner = std::bit_width(stage.columns()) - 1;
      keep_whole(inner, tile.columns());
      keep_whole(std::bit_width(stage.columns() & ~bit(inner)) - 1,
                 has_whole_vectors(stage, tile.lanes)
                     ? tile.columns() / std::gcd<int64_t>(tile.columns(), graph::known_divisor(
                                                                              stage.extents[inner]))
                     : 1);
    } else if (stage.points() * kMinorShare > most_points) {
      // Threads then write no cache line in common either.
      const int64_t line = kAlignment / size_of(pipeline.value(stage.value).dtype);
      keep_whole(stage.loops.vector_axis, std::max<int64_t>(stage.loops.lanes, line));
      keep_whole(stage.loops.transposed_axis, line);
      keep_whole(stage.loops.jam.axis, stage.loops.jam.count);
      keep_whole(stage.loops.outer_jam.axis, stage.loops.outer_jam.count);
    }
  }
}

/// The sizes that cut an axis evenly into 1, 2, 3, 4, 6, 8, 12, ... tiles.
std::vector<int64_t> candidates_of(const TileAxis& axis) {
  std::vector<int64_t> sizes{axis.extent};
  for (int64_t parts = 2; sizes.back() > axis.granule;
       parts += parts == 2 ? 1 : std::bit_floor<uint64_t>(parts) / 2) {
    const int64_t size = round_up(ceil_divide(axis.extent.value(), parts), axis.granule);
    if (size < sizes.back()) {
      sizes.push_back(size);
    }
  }
  return sizes;
}

void search(const Dataflow& flow, Cluster& cluster, const Target& target, bool may_reorder_sums) {
  const int threads = may_reorder_sums ? kNominalThreads : target.threads;
  const auto sizes_of = [&, is_sequential = cluster.is_sequential](const TileAxis& axis) {
    if (may_reorder_sums || !axis.reduces) {
      return candidates_of(axis);
    }
    return std::vector{(is_sequential ? axis.size : axis.extent).value()};
  };
  const auto model_of = [&](const Dataflow& of, const Cluster& tiled) -> std::function<Estimate()> {
    return [model = CostModel(of, tiled, target, threads)]() mutable { return model.estimate(); };
  };
  if (is_symbolic(flow.pipeline, cluster)) {
    search_symbolic_tiles(flow, cluster, {sizes_of, model_of, kMostChunks, threads});
  } else {
    search_tiles(cluster, {sizes_of, model_of(flow, cluster), kMostChunks, true});
  }
}

ScratchNeeds scratch_of(const Member& member, const Stage& stage, const ValueInfo& value,
                        const Shape& lengths) {
  const int64_t size = size_of(value.dtype);
  if (stage.is<Contract>()) {
    const ContractBlocks blocks = block_contraction(stage, value.dtype, lengths);
    return {Layout::strided(value.shape, blocks.result.strides), blocks.result.elements * size,
            (blocks.left.elements + blocks.right.elements) * size};
  }
  ScratchNeeds needs =
      member.home == Home::Tile ? dense_tile(stage, value, lengths, odd_pitch) : ScratchNeeds();
  needs.work_bytes = stage.is<Sort>() ? lengths[stage.ordered_axis()] * 3 * size : Dim(0);
  return needs;
}

}  // namespace

void choose_tiles(const Dataflow& flow, Cluster& cluster, const Target& target) {
  find_granules(flow.pipeline, cluster);
  search(flow, cluster, target, true);
}

bool has_long_rows(const Pipeline& pipeline, const Stage& maximum, const Target& target) {
  constexpr int64_t kRowsInCache = 192;
  return maximum.extents.back() * size_of(pipeline.value(maximum.value).dtype) * kRowsInCache >
         target.l2_bytes;
}

void fit_to_threads(Schedule& schedule) {
  const int threads = schedule.target.threads;
  for (Cluster& cluster : schedule.clusters) {
    int& workers = cluster.estimate.workers;
    if (cluster.accumulated_axis() == kAbsent) {
      search(schedule.pipeline.flow(), cluster, schedule.target, false);
    } else if (is_symbolic(schedule.pipeline, cluster)) {
      workers = threads;
    } else {
      workers = static_cast<int>(std::min<int64_t>(workers > 1 ? threads : 1, cluster.tasks()));
    }
  }
}

void place_scratch(Schedule& schedule) {
  for (Cluster& cluster : schedule.clusters) {
    assign_scratch(schedule.pipeline, cluster, scratch_of);
    cluster.has_scratch_in_arena =
        graph::upper_bound(cluster.scratch_bytes) > Scratch::kMostOnStack;
  }
}

}  // namespace frit::schedule::cpu
