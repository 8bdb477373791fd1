#include "schedule/gpu/tiles.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <numeric>
#include <ranges>

#include "schedule/gpu/block.h"
#include "schedule/gpu/cost.h"
#include "schedule/gpu/staging.h"
#include "schedule/gpu/tensor_cores.h"
#include "schedule/memory/scratch.h"
#include "schedule/tiling/tile_search.h"

namespace frit::schedule::gpu {
namespace {

/// A reduction is cut into chunks until each multiprocessor has this many blocks.
constexpr int kChunksPerMultiprocessor = 8;
/// A stage with this many times fewer points than another may go without vectors.
constexpr double kMinorShare = 8;
/// A vector of float32. Wider ones would cost a stencil more in halos than they save.
constexpr int64_t kHaloGranule = 4;
/// A block walks all of its tile, however little of it lies inside the tensor. A sample with
/// several long axes would gain a little from a vast tile, and small sizes would lose without
/// bound.
constexpr double kMostSymbolicPoints = 128 * 128;

int64_t most_chunks(const Gpu& gpu) { return kChunksPerMultiprocessor * gpu.multiprocessors; }

/// Tiles start on whole vectors, also where a short inner axis is walked along with the next.
void find_granules(const Pipeline& pipeline, Cluster& cluster) {
  const int lanes = lanes_of(pipeline, cluster);
  double most_points = 0;
  for (const Member& member : cluster.members) {
    most_points = std::max(most_points, pipeline.stage(member.stage).points());
  }
  for (const Member& member : cluster.members) {
    const Stage& stage = pipeline.stage(member.stage);
    const auto keep_whole = [&](int axis, int64_t granule) {
      if (const int tile_axis = member.spans[axis].tile_axis; tile_axis != kAbsent) {
        cluster.axes[tile_axis].granule = std::max(cluster.axes[tile_axis].granule, granule);
      }
    };
    if (stage.is<Contract>()) {
      const int granule = stage.tensor_core() != nullptr ? Fragment::kColumns : Panels::kLanes;
      keep_whole(std::bit_width(stage.rows()) - 1, granule);
      keep_whole(std::bit_width(stage.columns()) - 1, granule);
    } else if (stage.points() * kMinorShare > most_points && !stage.loops.order.empty()) {
      keep_whole(stage.loops.vector_axis, lanes);
      const auto inner = static_cast<int64_t>(stage.points(bit(stage.loops.vector_axis)));
      if (stage.is<Map>() && stage.loops.order.size() > 1 && inner < Gpu::kWarp) {
        keep_whole(stage.loops.order.rbegin()[1], lanes / std::gcd<int64_t>(lanes, inner));
      }
    }
  }
}

/// Moves the ends of the halos along the rows of a stencil out to whole vectors. A member grows at
/// least as much as those after it, so it still has all that they read.
///
///   halos of 3, 2, 1 and 0   ->   12, 8, 4 and 0
void align_halos(const Pipeline& pipeline, Cluster& cluster) {
  const int rows = static_cast<int>(cluster.axes.size()) - 1;
  if (rows < 0 || cluster.axes[rows].granule % kHaloGranule != 0 ||
      graph::known_divisor(cluster.axes[rows].extent) % kHaloGranule != 0) {
    return;
  }
  std::vector<Span*> halos;
  for (Member& member : std::views::reverse(cluster.members)) {
    const Stage& stage = pipeline.stage(member.stage);
    const int axis = stage.loops.vector_axis;
    const bool follows_rows = stage.is<Map>() && axis != kAbsent &&
                              member.spans[axis].tile_axis == rows &&
                              stage.extents[axis] == cluster.axes[rows].extent;
    if (follows_rows && member.spans[axis].has_halo()) {
      halos.push_back(&member.spans[axis]);
    } else if (!follows_rows || !halos.empty()) {
      return;
    }
  }
  Span growth;
  for (Span* halo : halos) {
    growth.low = ((halo->low + growth.low) & -kHaloGranule) - halo->low;
    growth.high = -(-(halo->high + growth.high) & -kHaloGranule) - halo->high;
    halo->low += growth.low;
    halo->high += growth.high;
  }
}

/// Powers of two, since threads come in those.
std::vector<int64_t> sizes_of(const TileAxis& axis) {
  std::vector<int64_t> sizes{axis.extent};
  for (auto size = static_cast<int64_t>(std::bit_floor<uint64_t>(axis.extent.value() - 1));
       size >= axis.granule; size /= 2) {
    sizes.push_back(size);
  }
  return sizes;
}

/// An odd pitch spreads a column over the banks.
Dim odd_pitch(const Dim& elements, DType /*dtype*/) { return elements / 2 * 2 + 1; }

/// The points of a tile that do not shrink with the tensor. A contraction stops at the end of K.
double fixed_points(const Pipeline& pipeline, const Cluster& cluster) {
  const bool contracts = std::ranges::any_of(cluster.members, [&](const Member& member) {
    return pipeline.stage(member.stage).is<Contract>();
  });
  double points = 1;
  for (const TileAxis& axis : cluster.axes) {
    if (!axis.reduces || (axis.is_cut() && !contracts)) {
      points *= static_cast<double>(axis.size.value());
    }
  }
  return points;
}

void search(const Dataflow& flow, Cluster& cluster, const Gpu& gpu, double most_points = INFINITY) {
  CostModel model(flow, cluster, gpu);
  const auto estimate = [&] {
    Estimate result = model.estimate();
    result.cycles *= std::max(fixed_points(flow.pipeline, cluster) / most_points, 1.0);
    return result;
  };
  search_tiles(cluster, {sizes_of, estimate, most_chunks(gpu)});
  cluster.block = model.block();
}

/// Registers hold a contraction's result, so its tile must have a size.
bool has_unbounded_product(const Pipeline& pipeline, const Cluster& cluster) {
  return std::ranges::any_of(cluster.members, [&](const Member& member) {
    const Stage& stage = pipeline.stage(member.stage);
    const Shape lengths = cluster.tile_shape(member, stage);
    return stage.is<Contract>() &&
           std::ranges::any_of(std::span(lengths).first(std::countr_zero(stage.reduced())),
                               [](const Dim& length) { return nominal(length) == kUnbounded; });
  });
}

/// The tiles are those of one large sample, and keep their sizes however many there come to be.
void search_at_sample(const Dataflow& flow, Cluster& cluster, const Gpu& gpu) {
  const Sample& sample = *flow.samples[flow.samples.back()->scale > graph::Scale::Huge ? 1 : 2];
  Cluster twin = cluster;
  for (TileAxis& axis : twin.axes) {
    axis.extent = sample.extent(axis.extent);
    axis.summed_bytes = sample.extent(axis.summed_bytes);
  }
  search(sample.flow, twin, gpu, kMostSymbolicPoints);
  Dim tasks = 1;
  for (size_t n = 0; n < twin.axes.size(); ++n) {
    TileAxis& axis = cluster.axes[n];
    const int64_t size = twin.axes[n].size;
    if (twin.axes[n].is_cut() || !(axis.reduces || axis.extent.is_constant())) {
      axis.chunk = axis.size = twin.axes[n].is_cut() ? size : round_up(size, axis.granule);
    }
    tasks *= axis.reduces ? Dim(1) : ceil_divide(axis.extent, axis.size);
  }
  if (const int accumulated = cluster.accumulated_axis(); accumulated != kAbsent) {
    TileAxis& axis = cluster.axes[accumulated];
    axis.chunk = axis.chunk_for(most_chunks(gpu) / tasks);
  }
  cluster.block = twin.block;
  std::erase_if(cluster.block.staged,
                [&](int value) { return !is_read_in_step(flow, cluster, value); });
  cluster.estimate = twin.estimate;
  cluster.estimate.fits &= !has_unbounded_product(flow.pipeline, cluster);
  cluster.estimate.workers = INT32_MAX;
  cluster.worthwhile_workers = cluster.tasks();
}

ScratchNeeds scratch_of(const Block& block, const Member& member, const Stage& stage,
                        const ValueInfo& value, const Shape& lengths) {
  if (stage.library_call() != nullptr) {
    return {};
  }
  ScratchNeeds needs;
  if (stage.is<Contract>() && !choose_core_panels(stage, lengths, block)) {
    const Panels panels = choose_panels(stage, value.dtype, lengths, block.threads);
    needs = {Layout::strided(value.shape, panels.result.strides),
             panels.batch * panels.result.elements * size_of(value.dtype)};
  } else if (member.home == Home::Tile) {
    needs = dense_tile(stage, value, lengths, odd_pitch);
  }
  needs.work_bytes = work_bytes(stage, value.dtype, lengths, block);
  return needs;
}

/// Whether a stage reads such a product, through a few Maps.
bool follows_tensor_cores(const Pipeline& pipeline, const Stage& stage, const Gpu& gpu,
                          int reach = 3) {
  return std::ranges::any_of(stage.loaded_values(), [&](int value) {
    const int id = pipeline.producer(value);
    if (id != kAbsent && pipeline.stage(id).tensor_core() != nullptr) {
      return gpu.candidate_for(pipeline.value(value).instruction) != Candidate::Library;
    }
    return id != kAbsent && reach > 0 && pipeline.stage(id).is<Map>() &&
           follows_tensor_cores(pipeline, pipeline.stage(id), gpu, reach - 1);
  });
}

/// The panels of the tensor cores come first, so a kernel that needs nothing else can ask for less.
void assign_shared_memory(const Pipeline& pipeline, Cluster& cluster) {
  int64_t& panel_bytes = cluster.block.panel_bytes = 0;
  for (Member& member : cluster.members) {
    const Stage& stage = pipeline.stage(member.stage);
    const auto panels = choose_core_panels(stage, cluster.tile_shape(member, stage), cluster.block);
    panel_bytes = std::max(panel_bytes, panels ? panels->bytes() : 0);
    member.tile_offset = member.work_offset = kAbsent;
  }
  assign_scratch(pipeline, cluster, std::bind_front(scratch_of, cluster.block));
  for (Member& member : cluster.members) {
    for (Dim* offset : {&member.tile_offset, &member.work_offset}) {
      *offset += *offset == kAbsent ? 0 : panel_bytes;
    }
  }
  cluster.scratch_bytes += panel_bytes;
}

}  // namespace

void choose_tiles(const Dataflow& flow, Cluster& cluster, const Target& target) {
  const Gpu& gpu = target.gpu.value();
  if (const Stage& first = flow.pipeline.stage(cluster.members[0].stage); first.library_call()) {
    cluster.estimate = {.flops = 2 * first.points()};
    for (const Dependency& access : flow.dependencies[cluster.members[0].stage]) {
      cluster.estimate.bytes += access.kind == Dependency::Kind::Ordering ? 0 : access.bytes();
    }
    return;
  }
  find_granules(flow.pipeline, cluster);
  align_halos(flow.pipeline, cluster);
  if (is_symbolic(flow.pipeline, cluster)) {
    search_at_sample(flow, cluster, gpu);
  } else {
    search(flow, cluster, gpu);
  }
}

bool has_long_rows(const Pipeline& pipeline, const Stage& maximum, const Target& target) {
  constexpr int64_t kLeastCaches = 8;
  const Gpu& gpu = target.gpu.value();
  const int64_t size = size_of(pipeline.value(maximum.value).dtype);
  return maximum.extents.numel() >= kLeastCaches * gpu.l2_bytes / size ||
         follows_tensor_cores(pipeline, maximum, gpu);
}

void place_scratch(Schedule& schedule) {
  const Gpu& gpu = schedule.target.gpu.value();
  for (Cluster& cluster : schedule.clusters) {
    assign_shared_memory(schedule.pipeline, cluster);
    if (cluster.block.has_fragments && !provably_at_most(cluster.scratch_bytes, gpu.shared_bytes)) {
      cluster.block.has_fragments = false;  // `ldmatrix` reads only shared memory
      assign_shared_memory(schedule.pipeline, cluster);
    }
    cluster.has_scratch_in_arena = !provably_at_most(cluster.scratch_bytes, gpu.shared_bytes);
    if (cluster.has_scratch_in_arena) {
      cluster.needs_arena = min(max(cluster.scratch_bytes - gpu.shared_bytes, 0), 1);
      const Dim at_once = (1 - cluster.needs_arena) * INT32_MAX + gpu.multiprocessors;
      cluster.worthwhile_workers = min(cluster.tasks(), at_once);
    }
  }
}

}  // namespace frit::schedule::gpu
