#include "schedule/gpu/block.h"

#include <algorithm>
#include <bit>
#include <numeric>

#include "schedule/gpu/tensor_cores.h"
#include "schedule/ir/plan.h"
#include "schedule/target.h"
#include "schedule/tiling/blocks.h"

namespace frit::schedule::gpu {
namespace {

/// Four vectors in flight for each thread keep the memory busy. A costly body has work enough in
/// one or two, and would be slow to compile for more.
constexpr int kVectorsInFlight = 4;
constexpr double kCostlyPoint = 48;
/// A multiprocessor has four schedulers, each of which takes a warp.
constexpr int64_t kUsualLeastThreads = 128;
constexpr int64_t kContractionThreads = 256;
/// So many vectors fill a line of memory.
constexpr int64_t kLeastRowThreads = 8;

int64_t power_of_two_above(int64_t count) {
  return static_cast<int64_t>(std::bit_ceil<uint64_t>(count));
}

int64_t threads_wanted(const Stage& stage, std::span<const int64_t> lengths, int lanes) {
  if (stage.is<Contract>()) {
    const int64_t parts = points_of(lengths, ~stage.reduced()) / (Panels::kLanes * Panels::kLanes);
    return std::clamp(parts, kUsualLeastThreads, kContractionThreads);
  }
  const int64_t points = points_of(lengths, ~AxisSet{0});
  if (stage.is<Sort>()) {
    return points / 2;
  }
  const int64_t vectors = ceil_divide(points, lanes);
  const int at_once = stage.loops.cost_per_point > kCostlyPoint ? 2 : kVectorsInFlight;
  return std::max(ceil_divide(vectors, at_once), std::min(vectors, kUsualLeastThreads));
}

/// For the first product whose tile the tensor cores can take.
std::optional<Block> block_of_fragments(const Pipeline& pipeline, const Cluster& cluster) {
  std::vector<int64_t> lengths;
  for (const Member& member : cluster.members) {
    if (const Stage& stage = pipeline.stage(member.stage); stage.tensor_core() != nullptr) {
      cluster.tile_lengths(member, stage, lengths);
      const int64_t rows = points_of(lengths, stage.rows());
      const int64_t warps = power_of_two_above(ceil_divide(rows, Fragment::kRows));
      Block block{.threads = static_cast<int>(std::min(warps * Gpu::kWarp, kUsualLeastThreads)),
                  .lanes = Fragment::kLanes,
                  .rows = rows,
                  .row_threads = Fragment::kRowThreads,
                  .has_fragments = true};
      if (choose_core_panels(stage, Shape(lengths), block)) {
        return block;
      }
    }
  }
  return std::nullopt;
}

}  // namespace

double points_if_large(const LoopNest& stage, AxisSet axes) {
  double points = 1;
  for (int axis = 0; axis < stage.rank(); ++axis) {
    if (has(axes, axis)) {
      points *= static_cast<double>(graph::value_at(stage.extents[axis], graph::Scale::Huge));
    }
  }
  return points;
}

int64_t points_of(std::span<const int64_t> lengths, AxisSet axes) {
  int64_t points = 1;
  for (int axis = 0; axis < std::ssize(lengths); ++axis) {
    points *= has(axes, axis) ? lengths[axis] : 1;
  }
  return points;
}

bool reduces_lanes(const Stage& stage) {
  return stage.is<Reduce>() && has(stage.reduced(), stage.loops.vector_axis);
}

int threads_for_row(const Block& block, int64_t rows, int64_t vectors) {
  if (block.has_fragments && rows == block.rows) {
    return Fragment::kRowThreads;
  }
  const int64_t share = std::max(block.threads / power_of_two_above(rows), kLeastRowThreads);
  return static_cast<int>(std::min(share, power_of_two_above(vectors)));
}

int lanes_of(const Pipeline& pipeline, const Cluster& cluster) {
  int lanes = 1;
  for (const Member& member : cluster.members) {
    lanes = std::max(lanes, pipeline.stage(member.stage).loops.lanes);
  }
  return lanes;
}

Block choose_block(const Pipeline& pipeline, const Cluster& cluster) {
  if (std::optional<Block> block = block_of_fragments(pipeline, cluster)) {
    return std::move(*block);
  }
  Block block{.lanes = lanes_of(pipeline, cluster)};
  int64_t threads = Gpu::kWarp;
  int64_t most_threads = kMostThreads;
  int64_t row_vectors = 1;
  std::vector<int64_t> lengths;
  for (const Member& member : cluster.members) {
    const Stage& stage = pipeline.stage(member.stage);
    cluster.tile_lengths(member, stage, lengths);
    threads = std::max(threads, threads_wanted(stage, lengths, block.lanes));
    if (stage.is<Contract>()) {  // whose sums need the registers of a small block
      most_threads = kContractionThreads;
    }
    if (reduces_lanes(stage) && points_of(lengths, stage.reduced()) > block.row_points) {
      block.rows = points_of(lengths, ~stage.reduced());
      block.row_points = points_of(lengths, stage.reduced());
      row_vectors = block.row_points / std::gcd<int64_t>(block.row_points, block.lanes);
    }
  }
  block.threads = static_cast<int>(std::min(power_of_two_above(threads), most_threads));
  block.row_threads = threads_for_row(block, block.rows, row_vectors);
  return block;
}

Panels choose_panels(const Stage& stage, DType dtype, const Shape& shape, int threads) {
  std::vector<int64_t> lengths;
  std::ranges::transform(shape, std::back_inserter(lengths), nominal);
  // The packed operands have about this many elements, which leaves room for several blocks.
  constexpr int64_t kPacked = 6144;
  const AxisSet batch = stage.batch();
  const int64_t rows = points_of(lengths, stage.rows());
  const int64_t columns = points_of(lengths, stage.columns());
  Panels panels{.batch = points_of(lengths, batch),
                .row_threads = ceil_divide(rows, Panels::kLanes),
                .column_threads = ceil_divide(columns, Panels::kLanes)};
  // Larger parts load less for each product, as long as every thread still has one.
  const auto widen = [&](int& vectors, int64_t& along) {
    if (size_of(dtype) <= 4 && along > 1 && panels.parts() >= 2 * threads) {
      vectors = 2;
      along = ceil_divide(along, 2);
    }
  };
  widen(panels.row_vectors, panels.row_threads);
  widen(panels.column_vectors, panels.column_threads);

  const auto fitting = std::bit_floor<uint64_t>(kPacked / (panels.batch * (rows + columns)));
  const Shape blocks =
      block_k(stage, {lengths.begin(), lengths.end()}, std::clamp<int64_t>(fitting, 8, 32));
  panels.lengths.assign(blocks.begin(), blocks.end());
  const auto matrix = [&](AxisSet outer, int64_t count, AxisSet inner, int64_t width) {
    // An odd number of vectors spreads a column over the banks.
    Panels::Matrix made{Strides(lengths.size()), (width | 1) * Panels::kLanes};
    made.elements = count * made.pitch;
    flatten(stage, inner, panels.lengths, 1, made.strides);
    flatten(stage, outer, panels.lengths, made.pitch, made.strides);
    flatten(stage, batch, panels.lengths, made.elements, made.strides);
    return made;
  };
  const int64_t k = points_of(panels.lengths, stage.reduced());
  const int64_t height = panels.row_threads * panels.row_vectors;
  const int64_t width = panels.column_threads * panels.column_vectors;
  panels.left = matrix(stage.reduced(), k, stage.rows(), height);
  panels.right = matrix(stage.reduced(), k, stage.columns(), width);
  panels.result = matrix(stage.rows(), height * Panels::kLanes, stage.columns(), width);
  return panels;
}

Dim work_bytes(const Stage& stage, DType dtype, const Shape& lengths, const Block& block) {
  if (choose_core_panels(stage, lengths, block)) {
    return 0;
  }
  if (stage.is<Contract>()) {
    const Panels panels = choose_panels(stage, dtype, lengths, block.threads);
    return panels.batch * (panels.left.elements + panels.right.elements) * size_of(dtype);
  }
  if (stage.is<Sort>()) {
    return round_up(lengths.numel() * size_of(DType::Int64), kAlignment) * 2;
  }
  if (stage.is<Reduce>()) {
    return block.threads * (reduces_lanes(stage) ? 1 : block.lanes) * size_of(dtype);
  }
  return stage.is<Scan>() ? block.threads * size_of(DType::Float64) : 0;
}

}  // namespace frit::schedule::gpu
