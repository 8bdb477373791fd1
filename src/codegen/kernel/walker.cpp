#include "codegen/kernel/walker.h"

#include <algorithm>
#include <numeric>
#include <ranges>

#include "schedule/layout/loop_order.h"

namespace frit::codegen {

Interval block_of(const Interval& whole, Value offset, const Dim& block) {
  if (provably_at_most(whole.most, block)) {
    return whole;
  }
  const bool is_even = block.is_constant() && whole.granule % block.value() == 0;
  const Value length = is_even ? offset.builder->index(block) : min(whole.length - offset, block);
  return {whole.begin + offset, length, block,
          std::gcd(whole.granule, graph::known_divisor(block))};
}

Interval joined_with(const Interval& outer, const Dim& run) {
  return {outer.begin * run, outer.length * run, outer.most * run,
          outer.granule * graph::known_divisor(run), outer.is_whole};
}

void walk_interval(Value length, bool is_unrolled, const std::function<void(Value)>& body) {
  Builder& builder = *length.builder;
  if (const std::optional<Scalar> known = length.constant(); known && is_unrolled) {
    for (int64_t offset = 0; offset < known->to<int64_t>(); ++offset) {
      body(builder.index(offset));
    }
  } else {
    builder.loop(builder.index(0), length, 1, body);
  }
}

void walk_blocks(LoopList loops, std::span<const Dim> blocks, Builder& builder,
                 const std::function<void(LoopList, Value is_first)>& body) {
  std::vector<Loop> cut(loops.begin(), loops.end());
  const std::function<void(size_t, Value)> enter = [&](size_t level, Value is_first) {
    if (level == loops.size()) {
      body(cut, is_first);
      return;
    }
    const Interval& whole = loops[level].interval;
    const Value end = provably_at_most(whole.most, blocks[level]) ? builder.index(1) : whole.length;
    builder.loop(builder.index(0), end, blocks[level], [&](Value offset) {
      cut[level].interval = block_of(whole, offset, blocks[level]);
      enter(level + 1, is_first & equal(offset, 0));
    });
  };
  enter(0, builder.constant(true, DType::Bool));
}

Walker::Walker(Frame& frame, const LoopNest& nest, const Region& region,
               const Location& destination, schedule::AxisSet apart)
    : frame_(frame), nest_(nest), locations_(nest.body.size()) {
  for (int step = 0; step < nest.body.size(); ++step) {
    if (nest.body[step].kind == Expr::Kind::Load) {
      locations_[step] = frame.locate(nest.body[step]);
    }
  }
  std::ranges::transform(region, std::back_inserter(at_), &Interval::begin);
  join_loops(region, destination, apart | nest.loops.unrolled);
}

void Walker::join_loops(const Region& region, const Location& destination,
                        schedule::AxisSet apart) {
  std::vector<Index> indices{destination.address};
  for (int step = 0; step < nest_.body.size(); ++step) {
    const Expr& expr = nest_.body[step];
    std::ranges::copy(expr.guard, std::back_inserter(indices));
    if (expr.kind != Expr::Kind::Load) {
      std::ranges::copy(expr.index, std::back_inserter(indices));
      continue;
    }
    indices.push_back(locations_[step].address);
    if (nest_.reduced() != 0) {
      // The order of a sum must not depend on the size of a tile.
      indices.push_back(frame_.pipeline().address(expr));
    }
  }
  int inner = kAbsent;
  for (const int axis : std::views::reverse(nest_.loops.order)) {
    const Interval& outer = region[axis];
    const int transposed = nest_.loops.transposed_axis;
    if (inner != kAbsent && loops_.back().interval.is_whole && axis != transposed &&
        inner != transposed && schedule::has(apart, axis) == schedule::has(apart, inner) &&
        schedule::axes_join(nest_, indices, axis, inner)) {
      loops_.back().interval = joined_with(outer, loops_.back().interval.most);
      at_[axis] = frame_.builder().index(0);
    } else {
      loops_.push_back({axis, outer});
    }
    inner = axis;
  }
  std::ranges::reverse(loops_);
}

void Walker::walk(LoopList loops, const std::function<void()>& body) {
  if (loops.empty()) {
    body();
    return;
  }
  const auto& [axis, interval] = loops.front();
  const Value outside = at_[axis];
  walk_interval(interval.length, schedule::has(nest_.loops.unrolled, axis), [&](Value offset) {
    at_[loops.front().axis] = loops.front().interval.begin + offset;
    walk(loops.subspan(1), body);
  });
  at_[axis] = outside;
}

void Walker::evaluate(std::span<Point> points, int step) const {
  for (Point& point : points) {
    if (!point[step]) {
      point.evaluate(step, locations_[step]);
    }
  }
}

}  // namespace frit::codegen
