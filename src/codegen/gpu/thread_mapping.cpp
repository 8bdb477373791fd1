#include "codegen/gpu/thread_mapping.h"

#include <algorithm>
#include <numeric>

#include "schedule/gpu/block.h"

namespace frit::codegen::gpu {
namespace {

using schedule::ceil_divide;
using schedule::Gpu;

/// Of the work that is written out in a row, in the units of the op table: for each element that a
/// thread may hold, and in a loop. They bound the time to compile and the registers.
constexpr double kStretchForEach = 64;
constexpr double kLongestLoop = 768;
/// Elements that a thread has under way in a loop.
constexpr int kInFlight = 16;

}  // namespace

Value ThreadGroup::place(Builder& builder) const {
  if (threads == 1) {
    return builder.index(0);
  }
  const Value place = builder.thread() / spacing;
  return threads * spacing == builder.threads() ? place : place % threads;
}

std::pair<ThreadGroup, ThreadGroup> split_block(const Builder& builder, int inner) {
  return {{inner, 1}, {builder.threads() / inner, inner}};
}

ThreadMapping::ThreadMapping(Frame& frame, LoopNest nest, const Region& region,
                             const Location& destination, int lanes, schedule::AxisSet apart)
    : builder_(frame.builder()),
      nest_(std::move(nest)),
      walker_(frame, nest_, region, destination, apart),
      loops_(walker_.loops()),
      has_halo_(std::ranges::any_of(region, &Interval::has_halo)) {
  nest_.loops.lanes =
      loops_.empty() ? 1 : static_cast<int>(std::gcd(loops_.back().interval.granule, lanes));
}

void ThreadMapping::with_best_lanes(Frame& frame, const LoopNest& nest, const Region& region,
                                    const Location& destination, int lanes, schedule::AxisSet apart,
                                    const std::function<void(const ThreadMapping&)>& body) {
  const ThreadMapping any_tile(frame, nest, region, destination, lanes, apart);
  if (any_tile.lanes() == lanes || any_tile.loops_.size() != 1 || any_tile.has_halo_ ||
      !any_tile.loops_[0].interval.most.is_constant() ||
      any_tile.loops_[0].interval.most % lanes != 0) {
    body(any_tile);
    return;
  }
  Builder& builder = frame.builder();
  ThreadMapping full_tile(frame, nest, region, destination, lanes, apart);
  Interval& interval = full_tile.loops_[0].interval;
  const Value is_full = equal(interval.length, interval.most);
  interval.length = builder.index(interval.most);
  full_tile.nest_.loops.lanes = lanes;
  builder.when(is_full, [&] { body(full_tile); });
  builder.when(~is_full, [&] { body(any_tile); });
}

std::vector<Loop> ThreadMapping::loops(schedule::AxisSet axes) const {
  std::vector<Loop> some;
  std::ranges::copy_if(loops_, std::back_inserter(some),
                       [&](const Loop& loop) { return schedule::has(axes, loop.axis); });
  return some;
}

int64_t ThreadMapping::lanes_along(const Loop& loop) const {
  return loop.axis == nest_.loops.vector_axis ? lanes() : 1;
}

int64_t ThreadMapping::iterations(LoopList loops, ThreadGroup group) const {
  return ceil_divide(schedule::gpu::nominal(steps(loops)), group.threads);
}

Dim ThreadMapping::steps(LoopList loops) const {
  Dim steps = 1;
  for (const Loop& loop : loops) {
    steps *= loop.interval.most / lanes_along(loop);
  }
  return steps;
}

Spot ThreadMapping::start() const { return {walker_.here(), builder_.constant(true, DType::Bool)}; }

Spot ThreadMapping::at(LoopList loops, Value step, const Spot& from) const {
  Spot spot = from;
  for (; !loops.empty(); loops = loops.first(loops.size() - 1)) {
    const Loop& loop = loops.back();
    const Dim count = loop.interval.most / lanes_along(loop);
    Value digit = count == 1 ? builder_.index(0) : steps(loops) == count ? step : step % count;
    step = step / count;
    if (!loop.interval.is_whole && !loop.interval.length.constant()) {
      const Value length = loop.interval.length / lanes_along(loop);
      spot.is_active = spot.is_active & (digit < length);
      digit = min(digit, length - 1);
    }
    spot.point.move(loop.axis, loop.interval.begin + digit * lanes_along(loop));
  }
  return spot;
}

Spot ThreadMapping::at_or_last(LoopList loops, Value step, int64_t end, const Spot& from) const {
  const Dim total = steps(loops);
  if (total.is_constant() && end <= total) {
    return at(loops, step, from);
  }
  Spot spot = at(loops, min(step, total - 1), from);
  spot.is_active = spot.is_active & (step < total);
  return spot;
}

int64_t ThreadMapping::most_written_out() const {
  // What reads a halo is mapped differently, and would find nothing in registers.
  if (has_halo_) {
    return unroll();
  }
  const double cost = nest_.loops.cost_per_point * lanes();
  return std::clamp<int64_t>(static_cast<int64_t>(kStretchForEach * builder_.most_held() / cost), 1,
                             builder_.most_held() / lanes());
}

int ThreadMapping::unroll() const {
  const double cost = nest_.loops.cost_per_point * lanes();
  return std::clamp(static_cast<int>(kLongestLoop / cost), 1,
                    std::clamp(kInFlight / lanes(), 4, 8));
}

void ThreadMapping::walk(LoopList loops, ThreadGroup group, const Spot& from, int unroll,
                         const Body& body) const {
  const Dim total = steps(loops);
  const int64_t iterations = this->iterations(loops, group);
  const int64_t at_once =
      unroll > 0 && iterations <= most_written_out() ? iterations : std::max(unroll, 1);
  const Value place = group.place(builder_);
  builder_.loop(
      builder_.index(0), builder_.index(total), at_once * group.threads, [&](Value first) {
        std::vector<Spot> spots;
        for (int64_t iteration = 0; iteration < at_once; ++iteration) {
          const Value step = first + iteration * group.threads + place;
          const int64_t last = (ceil_divide(iterations, at_once) - 1) * at_once + iteration;
          spots.push_back(at_or_last(loops, step, (last + 1) * group.threads, from));
        }
        body(spots);
      });
}

void ThreadMapping::walk_each(LoopList loops, ThreadGroup group, const Spot& from, int64_t weight,
                              const std::function<void(const Spot&)>& body) const {
  const bool is_short = iterations(loops, group) * weight <= most_written_out();
  walk(loops, group, from, is_short ? 1 : 0,
       [&](std::span<Spot> spots) { std::ranges::for_each(spots, body); });
}

void ThreadMapping::evaluate(std::span<Spot> spots) const {
  std::vector<Point> points;
  std::ranges::transform(spots, std::back_inserter(points), &Spot::point);
  for (int step = 0; step < nest_.body.size(); ++step) {
    walker_.evaluate(points, step);
  }
  for (size_t n = 0; n < spots.size(); ++n) {
    spots[n].point = std::move(points[n]);
  }
}

Value combine_over(ThreadGroup group, Value value, int buffer,
                   const std::function<Value(Value, Value)>& combine) {
  Builder& builder = *value.builder;
  const Value thread = builder.thread();
  const int end = group.spacing * group.threads;
  int distance = group.spacing;
  for (; distance < std::min(end, Gpu::kWarp); distance *= 2) {
    value = combine(value, builder.exchange(value, (thread ^ distance) % Gpu::kWarp));
  }
  if (distance >= end) {
    return value;
  }
  builder.store(buffer, thread * value.lanes(), value);
  builder.barrier();
  const Value first = thread & ~(end - distance);
  std::vector<Value> parts;
  for (int other = 0; other < end; other += distance) {
    parts.push_back(builder.load(buffer, value.type(), (first + other) * value.lanes()));
  }
  builder.barrier();
  return std::accumulate(parts.begin() + 1, parts.end(), parts[0], combine);
}

}  // namespace frit::codegen::gpu
