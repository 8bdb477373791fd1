// The stages that walk one axis in order: scans and sorts.

#include <algorithm>
#include <bit>

#include "codegen/gpu/stages.h"
#include "codegen/gpu/thread_mapping.h"
#include "codegen/math/convert.h"
#include "schedule/gpu/block.h"

namespace frit::codegen::gpu {
namespace {

using schedule::bit;
using schedule::Gpu;

/// A thread scans this many neighbours by itself.
constexpr int kRun = 4;

/// What comes before a thread's own value in its group, and the whole group's total.
struct Prefix {
  Value before;
  Value total;
};

Prefix scan_over(ThreadGroup group, Value value, Value identity, int buffer,
                 const std::function<Value(Value, Value)>& join) {
  Builder& builder = *value.builder;
  if (group.threads == 1) {
    return {identity, value};
  }
  const int width = std::min(group.threads, Gpu::kWarp);
  const Value thread = builder.thread();
  const auto from_below = [&](Value own, int distance) {
    const Value theirs = builder.exchange(own, (thread - distance) & (Gpu::kWarp - 1));
    return select(thread % width >= distance, theirs, identity);
  };
  for (int distance = 1; distance < width; distance *= 2) {
    value = join(from_below(value, distance), value);
  }
  Prefix prefix{from_below(value, 1), builder.exchange(value, (thread | (width - 1)) % Gpu::kWarp)};
  if (group.threads == width) {
    return prefix;
  }
  builder.store(buffer, thread, prefix.total);
  builder.barrier();
  Prefix warps{identity, identity};
  for (int first = 0; first < group.threads; first += width) {
    warps.before = select(group.place(builder) >= first, warps.total, warps.before);
    const Value place = thread - group.place(builder) + first;
    warps.total = join(warps.total, builder.load(buffer, value.type(), place));
  }
  builder.barrier();
  return {join(warps.before, prefix.before), warps.total};
}

/// Sorts each run of `count` keys, and their positions with them, which break ties. It is a bitonic
/// network whose every step sorts upward, so that what lies past `count` can be left out.
void sort_runs(Builder& builder, int keys, int positions, const Dim& runs, const Dim& count) {
  // Half of the least power of two that holds a run.
  Value below = builder.index(count - 1);
  for (int shift = 1; shift < 64; shift *= 2) {
    below = below | (below >> shift);
  }
  const Value half = (below >> 1) + 1;
  const auto compare = [&](Value pair, Value gap, Value mirror) {
    const Value low = ((pair % half & -gap) << 1) + (pair % half & (gap - 1));
    const Value high = low ^ mirror;
    const Value a = pair / half * count + min(low, count - 1);
    const Value b = pair / half * count + min(high, count - 1);
    builder.when(high < count, [&] {
      const std::array key{builder.load(keys, {}, a), builder.load(keys, {}, b)};
      const std::array position{builder.load(positions, {}, a), builder.load(positions, {}, b)};
      const Value swaps = (key[0] > key[1]) | (equal(key[0], key[1]) & (position[0] > position[1]));
      for (const int side : {0, 1}) {
        builder.store(keys, side == 0 ? a : b, key[1 - side], {.mask = swaps});
        builder.store(positions, side == 0 ? a : b, position[1 - side], {.mask = swaps});
      }
    });
  };
  const Value one = builder.index(1);
  const int levels = std::min<int>(std::bit_width<uint64_t>(graph::upper_bound(count) - 1), 48);
  builder.loop(builder.index(0), builder.index(levels), 1, [&](Value level) {
    builder.loop(builder.index(0), select((one << level) <= half, level + 1, 0), 1,
                 [&](Value step) {
                   const Value gap = one << max(level - step, 0);
                   const Value mirror = select(equal(step, 0), gap * 2 - 1, gap);
                   builder.loop(builder.thread(), half * runs, builder.threads(),
                                [&](Value pair) { compare(pair, gap, mirror); });
                   builder.barrier();
                 });
  });
}

}  // namespace

void emit_scan(const Work& work) {
  const Stage& stage = work.stage;
  Builder& builder = work.frame.builder();
  const ThreadMapping mapping(work.frame, stage, work.region, work.destination, 1,
                              bit(stage.ordered_axis()));
  const std::vector<Loop> rows = mapping.loops(~bit(stage.ordered_axis()));
  const std::vector<Loop> along = mapping.loops(bit(stage.ordered_axis()));
  const Dim length = mapping.steps(along);
  // Where neighbours in memory belong to different scans, each thread has one to itself.
  const bool is_alone = stage.loops.vector_axis != stage.ordered_axis() &&
                        mapping.iterations(rows) * 2 > builder.threads();
  const auto groups = split_block(
      builder, is_alone
                   ? 1
                   : schedule::gpu::threads_for_row(work.cluster.block, mapping.iterations(rows),
                                                    mapping.iterations(along, {kRun})));
  const ThreadGroup group = groups.first;
  const DType dtype = work.dtype();
  const DType wide = is_floating(dtype) ? DType::Float64 : dtype;
  const Value identity = constant_of(builder, graph::identity_of(stage.combiner(), wide), wide);
  const auto join = [&](Value a, Value b) { return combine(stage.combiner(), wide, a, b); };

  mapping.walk(rows, groups.second, mapping.start(), 0, [&](std::span<Spot> row) {
    const Value carried = builder.variable(identity);
    builder.loop(builder.index(0), builder.index(length), group.threads * kRun, [&](Value first) {
      std::vector<Spot> spots;
      for (int n = 0; n < kRun; ++n) {
        const Value position = first + group.place(builder) * kRun + n;
        spots.push_back(mapping.at(along, min(position, length - 1), row[0]));
        spots.back().is_active = spots.back().is_active & (position < length);
      }
      // What a thread reads past the end reaches only positions that are past the end too.
      mapping.evaluate(spots);
      std::vector<Value> running;
      for (const Spot& spot : spots) {
        const Value term = emit_cast(spot.point[stage.results[0]], dtype, wide);
        running.push_back(running.empty() ? term : join(running.back(), term));
      }
      const Prefix prefix = scan_over(group, running.back(), identity, work_buffer(work), join);
      const Value before = join(builder.read(carried), prefix.before);
      for (int n = 0; n < kRun; ++n) {
        spots[n].point.store(work.destination, emit_cast(join(before, running[n]), wide, dtype),
                             spots[n].is_active);
      }
      builder.assign(carried, join(builder.read(carried), prefix.total));
    });
  });
}

void emit_sort(const Work& work) {
  const Stage& stage = work.stage;
  Builder& builder = work.frame.builder();
  const ThreadMapping mapping(work.frame, stage, work.region, work.destination, 1,
                              bit(stage.ordered_axis()));
  const std::vector<Loop> rows = mapping.loops(~bit(stage.ordered_axis()));
  const Dim runs = mapping.steps(rows);
  const Dim& count = work.region[stage.ordered_axis()].most;
  const int keys = work_buffer(work);
  const int positions = work_buffer(
      work, schedule::round_up(runs * count * size_of(DType::Int64), schedule::kAlignment));
  // The first `length` positions of each run, with their places in the two buffers.
  const auto walk = [&](const Dim& length, const std::function<void(Spot&, Value, Value)>& body) {
    builder.loop(builder.thread(), builder.index(runs * length), builder.threads(),
                 [&](Value step) {
                   Spot spot = mapping.at(rows, step / length, mapping.start());
                   spot.point.move(stage.ordered_axis(), step % length);
                   body(spot, step % length, step / length * count + step % length);
                 });
  };
  walk(count, [&](Spot& spot, Value position, Value place) {
    mapping.evaluate({&spot, 1});
    builder.store(keys, place, spot.point[stage.results[0]]);
    builder.store(positions, place, position);
  });
  builder.barrier();
  sort_runs(builder, keys, positions, runs, count);
  walk(work.frame.pipeline().value(stage.value).shape[stage.ordered_axis()],
       [&](Spot& spot, Value /*position*/, Value place) {
         spot.point.store(work.destination, builder.load(positions, {}, place), spot.is_active);
       });
}

}  // namespace frit::codegen::gpu
