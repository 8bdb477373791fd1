// The stages in which each point is on its own: maps and scatters.

#include <algorithm>
#include <numeric>
#include <ranges>

#include "codegen/gpu/stages.h"
#include "codegen/gpu/thread_mapping.h"
#include "codegen/math/elementwise.h"
#include "schedule/gpu/block.h"

namespace frit::codegen::gpu {
namespace {

using schedule::AxisSet;

constexpr AxisSet kAllAxes = ~AxisSet{0};

/// The axes of a Map that match the block's rows, or nothing if it does not have their shape. There
/// are none if it has one point for each row.
std::optional<AxisSet> axes_along_rows(const Work& work) {
  const auto points = [&](AxisSet axes) {
    Dim count = 1;
    for (const int axis : work.stage.loops.order) {
      count *= schedule::has(axes, axis) ? work.region[axis].most : Dim(1);
    }
    return count;
  };
  AxisSet along = 0;
  for (const int axis : std::views::reverse(work.stage.loops.order)) {
    if (provably_at_most(points(~along), work.cluster.block.rows)) {
      break;
    }
    along |= schedule::bit(axis);
  }
  const bool matches =
      points(~along) == work.cluster.block.rows &&
      (along == 0 || work.cluster.block.has_fragments ||
       points(along) == work.cluster.block.row_points || !points(along).is_constant());
  return matches ? std::optional(along) : std::nullopt;
}

/// Every load comes before any store, as the destination may be the memory of an operand.
void store_results(const ThreadMapping& mapping, std::span<Spot> spots, int result,
                   const Location& destination, Value is_first) {
  mapping.evaluate(spots);
  for (const auto& [point, is_active] : spots) {
    Value value = point[result];
    if (is_first && !is_first.constant()) {
      value = select(is_first, value, value + point.load(destination, value.dtype()));
    }
    point.store(destination, value, is_active);
  }
}

/// The region, with the granules that its halos leave. Both ends of an interval are multiples of
/// its granule, so that vectors are whole and aligned.
Region with_granules_of_halos(const Work& work) {
  Region region = work.region;
  for (int axis = 0; axis < work.stage.rank(); ++axis) {
    const schedule::Span& span = work.member.spans[axis];
    const Dim& extent = work.stage.extents[axis];
    if (Interval& interval = region[axis]; interval.has_halo && interval.most != extent) {
      interval.granule =
          std::gcd(std::gcd(span.low, span.high),
                   std::gcd(graph::known_divisor(interval.most), graph::known_divisor(extent)));
    }
  }
  return region;
}

/// An addition is one instruction. Anything else is tried until no other thread has come between.
void combine_atomically(const Work& work, Value offset, Value value) {
  Builder& builder = work.frame.builder();
  const DType dtype = work.dtype();
  const int buffer = work.destination.buffer;
  if (work.stage.combiner() == graph::Op::Add && size_of(dtype) >= 4) {
    builder.atomic_add(buffer, offset, value);
    return;
  }
  const DType integer = graph::integer_of_same_size(dtype);
  const Value seen = builder.variable(builder.load(buffer, {integer}, offset));
  builder.repeat([&] {
    const Value before = builder.read(seen);
    const Value after =
        combine(work.stage.combiner(), dtype, bitcast(before, storage_type(dtype)), value);
    const Value found = builder.compare_exchange(buffer, offset, before, bitcast(after, integer));
    builder.assign(seen, found);
    return not_equal(found, before);
  });
}

}  // namespace

void for_each_task(Builder& builder, const schedule::Cluster& cluster,
                   const std::function<void(Value task)>& body) {
  const Dim blocks = cluster.workers();
  const Value block = builder.begin_block(
      graph::upper_bound(blocks), cluster.block.threads, cluster.has_scratch_in_arena,
      cluster.block.has_fragments ? schedule::gpu::kMostSums : schedule::gpu::kMostHeld);
  if (blocks == cluster.tasks()) {
    body(block);
  } else {
    builder.loop(block, builder.index(cluster.tasks()), blocks, body);
  }
}

void emit_map(const Work& work) {
  const std::optional<AxisSet> rows = axes_along_rows(work);
  const AxisSet along = rows.value_or(kAllAxes);
  const int result = work.stage.results[0];
  Builder& builder = work.frame.builder();
  const auto groups =
      split_block(builder, rows ? work.cluster.block.row_threads : builder.threads());
  const auto emit = [&](const ThreadMapping& mapping) {
    const std::vector<Loop> inner = mapping.loops(along);
    const int64_t weight = mapping.iterations(inner, groups.first);
    std::vector<Spot> done;
    mapping.walk_each(
        mapping.loops(~along), groups.second, mapping.start(), weight, [&](auto& row) {
          mapping.walk(inner, groups.first, row, mapping.unroll(), [&](std::span<Spot> spots) {
            store_results(mapping, spots, result, work.destination, {});
            done.insert(done.end(), spots.begin(), spots.end());
          });
        });
    for (const Spot& spot : done) {
      // The reads of a carried tile that follow its first write also follow its later ones.
      if (work.member.home == schedule::Home::Tile &&
          work.member.phase != schedule::Phase::Carried) {
        spot.point.remember(work.destination, spot.point[result]);
      }
    }
  };
  ThreadMapping::with_best_lanes(work.frame, work.stage, with_granules_of_halos(work),
                                 work.destination, along == 0 ? 1 : work.cluster.block.lanes, along,
                                 emit);
}

/// Threads share the axes along which points cannot collide, and each walks the others in order.
void emit_scatter(const Work& work) {
  const Stage& stage = work.stage;
  Builder& builder = work.frame.builder();
  const bool overwrites = stage.combiner() == graph::Op::Store;
  const bool is_unordered = stage.as<schedule::Scatter>().is_unordered;
  const AxisSet shared = stage.independent_axes();
  const bool has_vectors =
      (overwrites || !is_unordered) && !stage.loops.order.empty() &&
      schedule::has(shared & stage.body.axes_of(work.destination.address), stage.loops.vector_axis);
  const ThreadMapping mapping(work.frame, stage, work.region, work.destination,
                              has_vectors ? work.cluster.block.lanes : 1, shared);
  const auto write = [&](std::span<Spot> spots) {
    mapping.evaluate(spots);
    for (const Spot& spot : spots) {
      const Point& point = spot.point;
      const Value value = point[stage.results[0]];
      if (overwrites) {
        point.store(work.destination, value,
                    is_unordered ? spot.is_active & point[stage.results[1]] : spot.is_active);
      } else if (is_unordered) {
        builder.when(spot.is_active, [&] {
          combine_atomically(work, point.first_offset(work.destination), value);
        });
      } else {
        const Value before = point.load(work.destination, work.dtype());
        point.store(work.destination, combine(stage.combiner(), work.dtype(), before, value),
                    spot.is_active);
      }
    }
  };
  const std::vector<Loop> in_order = mapping.loops(~shared);
  const ThreadGroup all{builder.threads()};
  if (in_order.empty()) {
    mapping.walk(mapping.loops(), all, mapping.start(), mapping.unroll(), write);
    return;
  }
  std::vector<Loop> ascending = in_order;
  std::ranges::sort(ascending, {}, &Loop::axis);
  mapping.walk(mapping.loops(shared), all, mapping.start(), 0,
               [&](std::span<Spot> own) { mapping.walk(ascending, {}, own[0], 0, write); });
}

void start_copy(Frame& frame, const LoopNest& nest, const Region& region,
                const Location& destination, Value is_first) {
  const ThreadMapping mapping(frame, nest, region, destination, nest.loops.lanes);
  mapping.walk(mapping.loops(), {frame.builder().threads()}, mapping.start(), mapping.unroll(),
               [&](std::span<Spot> spots) {
                 store_results(mapping, spots, nest.results[0], destination, is_first);
               });
}

void emit_copy(Frame& frame, const LoopNest& nest, const Region& region,
               const Location& destination, Value is_first) {
  start_copy(frame, nest, region, destination, is_first);
  frame.builder().barrier();
}

void for_each_point(Frame& frame, const LoopNest& nest, const Region& region,
                    const std::function<void(const Point&)>& visit) {
  const ThreadMapping mapping(frame, nest, region, {}, 1);
  mapping.walk(mapping.loops(), {frame.builder().threads()}, mapping.start(), 0,
               [&](std::span<Spot> spots) {
                 mapping.evaluate(spots);
                 visit(spots[0].point);
               });
  frame.builder().barrier();
}

}  // namespace frit::codegen::gpu
