#include "schedule/cpu/tiles.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <numeric>

#include "schedule/cpu/blocking.h"
#include "schedule/cpu/cost.h"
#include "schedule/cpu/loops.h"
#include "schedule/cpu/symbolic_tiles.h"
#include "schedule/cpu/tile_search.h"
#include "schedule/gpu/tiles.h"
#include "schedule/memory/arena.h"
#include "schedule/memory/plan.h"

namespace frit::schedule {
namespace {

/// Enough tasks for the threads of a large machine.
constexpr int64_t kMostChunks = 64;
/// A stage with this many times fewer points than another may waste lanes for the other's sake.
constexpr double kMinorShare = 32;

void find_granules(const Pipeline& pipeline, Cluster& cluster) {
  double most_points = 0;
  for (const Member& member : cluster.members) {
    most_points = std::max(most_points, pipeline.stages[member.stage].points());
  }
  for (const Member& member : cluster.members) {
    const Stage& stage = pipeline.stages[member.stage];
    const auto keep_whole = [&](int axis, int64_t granule) {
      if (axis != kAbsent && member.spans[axis].tile_axis != kAbsent &&
          member.spans[axis].scale == 1) {
        int64_t& known = cluster.axes[member.spans[axis].tile_axis].granule;
        known = std::lcm(known, granule);
      }
    };
    if (stage.kind == Stage::Kind::Contract) {
      const RegisterTile& tile = stage.loops.tile;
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
    const int64_t size = round_up(ceil_divide(axis.extent.value(), parts), axis.granule);
    if (size < sizes.back()) {
      sizes.push_back(size);
    }
  }
  return sizes;
}

/// Returns false if more reductions would be cut than can be.
bool set_sizes(Cluster& cluster, const std::vector<std::vector<int64_t>>& ladders,
               const Rungs& rungs, const TileChoices& choices) {
  int accumulated = 0;
  for (size_t n = 0; n < rungs.size(); ++n) {
    TileAxis& axis = cluster.axes[n];
    axis.size = ladders[n][rungs[n]];
    accumulated += axis.reduces && axis.is_cut() ? 1 : 0;
  }
  const bool is_streaming = cluster.is_streaming();
  cluster.is_sequential = accumulated > 1 || is_streaming;
  for (TileAxis& axis : cluster.axes) {
    axis.chunk = cluster.is_sequential && axis.reduces ? axis.extent : axis.size;
  }
  if (accumulated == 1 && !is_streaming) {
    TileAxis& axis = cluster.axes[cluster.accumulated_axis()];
    const int64_t others = cluster.tasks() / ceil_divide(axis.extent, axis.size);
    axis.chunk = axis.chunk_for(choices.most_chunks / others);
  }
  return accumulated <= 1 || (choices.may_be_sequential && !is_streaming);
}

void search_for_cpu(const Dataflow& flow, Cluster& cluster, const Target& target,
                    bool may_reorder_sums) {
  const auto sizes_of = [&, is_sequential = cluster.is_sequential](const TileAxis& axis) {
    if (may_reorder_sums || !axis.reduces) {
      return ladder_of(axis);
    }
    return std::vector{(is_sequential ? axis.size : axis.extent).value()};
  };
  const auto model_of = [&](const Dataflow& of, const Cluster& tiled) -> std::function<Estimate()> {
    return [model = CostModel(of, tiled, target)]() mutable { return model.estimate(); };
  };
  if (is_symbolic(flow.pipeline, cluster)) {
    search_symbolic_tiles(flow, cluster, {sizes_of, model_of, kMostChunks, target.threads});
  } else {
    search_tiles(cluster, {sizes_of, model_of(flow, cluster), kMostChunks, true});
  }
}

/// Neighbouring Maps of one shape count as one step, since they may run in one loop.
std::vector<int> steps_of_members(const Pipeline& pipeline, const Cluster& cluster) {
  std::vector<int> steps{0};
  for (size_t next = 1; next < cluster.members.size(); ++next) {
    const Stage& a = pipeline.stages[cluster.members[next - 1].stage];
    const Stage& b = pipeline.stages[cluster.members[next].stage];
    const bool may_join = a.kind == Stage::Kind::Map && b.kind == Stage::Kind::Map &&
                          a.extents == b.extents &&
                          cluster.members[next - 1].spans == cluster.members[next].spans;
    steps.push_back(steps.back() + (may_join ? 0 : 1));
  }
  return steps;
}

Layout tile_layout(const Stage& stage, const ValueInfo& value, const Shape& lengths) {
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

void search_tiles(Cluster& cluster, const TileChoices& choices) {
  std::vector<std::vector<int64_t>> ladders;
  std::vector<int> heights;
  for (const TileAxis& axis : cluster.axes) {
    ladders.push_back(choices.sizes_of(axis));
    heights.push_back(static_cast<int>(ladders.back().size()));
  }
  const Rungs best = search_rungs(heights, [&](const Rungs& rungs) {
    return set_sizes(cluster, ladders, rungs, choices) ? choices.estimate().cycles : INFINITY;
  });
  set_sizes(cluster, ladders, best, choices);
  cluster.estimate = choices.estimate();
}

void choose_tiles(const Dataflow& flow, Cluster& cluster, const Target& target) {
  if (target.gpu) {
    gpu::choose_tiles(flow, cluster, *target.gpu);
    return;
  }
  find_granules(flow.pipeline, cluster);
  search_for_cpu(flow, cluster, target, true);
}

void fit_to_threads(const Dataflow& flow, Cluster& cluster, const Target& target) {
  if (cluster.accumulated_axis() == kAbsent) {
    search_for_cpu(flow, cluster, target, false);
  } else if (is_symbolic(flow.pipeline, cluster)) {
    cluster.estimate.workers = target.threads;
  } else {
    cluster.estimate.workers = static_cast<int>(
        std::min<int64_t>(cluster.estimate.workers > 1 ? target.threads : 1, cluster.tasks()));
  }
}

void assign_scratch(const Dataflow& flow, Cluster& cluster, const ScratchRule& rule) {
  std::vector<Lifetime> pieces;
  std::vector<Dim*> offsets;
  const std::vector<int> steps = steps_of_members(flow.pipeline, cluster);
  for (int place = 0; place < std::ssize(cluster.members); ++place) {
    Member& member = cluster.members[place];
    const Stage& stage = flow.pipeline.stages[member.stage];
    const auto reserve = [&](Dim& offset, const Dim& bytes, int first, int last) {
      if (bytes != 0) {
        pieces.push_back({bytes, first, last});
        offsets.push_back(&offset);
      }
    };
    int last_reader = place;
    for (int later = place; member.home == Home::Tile && later < std::ssize(cluster.members);
         ++later) {
      last_reader = flow.pipeline.stages[cluster.members[later].stage].loads(stage.value)
                        ? later
                        : last_reader;
    }
    ScratchNeeds needs = rule(member, stage, cluster.tile_shape(member, stage));
    member.tile_layout = std::move(needs.tile_layout);
    if (member.turn == Turn::Carried) {
      reserve(member.tile_offset, needs.tile_bytes, 0, steps.back());
    } else {
      reserve(member.tile_offset, needs.tile_bytes, steps[place], steps[last_reader]);
    }
    reserve(member.work_offset, needs.work_bytes, steps[place], steps[place]);
  }
  const ArenaLayout layout = assign_offsets(pieces);
  for (size_t piece = 0; piece < pieces.size(); ++piece) {
    *offsets[piece] = layout.offsets[piece];
  }
  cluster.scratch_bytes = layout.bytes;
}

void place_scratch(const Dataflow& flow, Cluster& cluster) {
  const auto rule = [&](const Member& member, const Stage& stage,
                        const Shape& lengths) -> ScratchNeeds {
    const ValueInfo& value = flow.pipeline.values[stage.value];
    const int64_t size = size_of(value.dtype);
    if (stage.kind == Stage::Kind::Contract) {
      const ContractBlocks blocks = block_contraction(stage, value.dtype, lengths);
      return {Layout::strided(value.shape, blocks.result.strides), blocks.result.elements * size,
              (blocks.left.elements + blocks.right.elements) * size};
    }
    ScratchNeeds needs;
    if (member.home == Home::Tile) {
      needs.tile_layout = tile_layout(stage, value, lengths);
      needs.tile_bytes = needs.tile_layout.span() * size;
    }
    needs.work_bytes = stage.kind == Stage::Kind::Sort ? lengths[stage.axis] * 2 * size : Dim(0);
    return needs;
  };
  assign_scratch(flow, cluster, rule);
  cluster.has_scratch_in_arena = graph::upper_bound(cluster.scratch_bytes) > Scratch::kMostOnStack;
}

}  // namespace frit::schedule
