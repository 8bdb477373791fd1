#include "codegen/kernel/nest.h"

#include <algorithm>
#include <array>
#include <numeric>
#include <ranges>

#include "schedule/cpu/loops.h"

namespace frit::codegen {
namespace {

/// The functions of polynomials.h, which take one step after another.
bool is_long_chain(const Expr& expr) {
  using enum graph::Op;
  return expr.kind == Expr::Kind::Apply && expr.dtype != DType::Float64 &&
         std::ranges::count(std::array{Exp, Log, Tanh, Erf, Sin, Cos}, expr.op) != 0;
}

}  // namespace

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

Nest::Nest(Frame& frame, const Stage& stage, const Region& region, const Location& destination,
           schedule::AxisSet apart)
    : frame_(frame), stage_(stage), locations_(stage.body.size()) {
  for (int step = 0; step < stage.body.size(); ++step) {
    if (stage.body[step].kind == Expr::Kind::Load) {
      locations_[step] = frame.locate(stage.body[step].value, stage.body[step].index);
    }
  }
  streams_ = locations_;
  if (stage.reduced == 0 && !destination.streams) {
    streams_.push_back(destination);
  }
  std::erase_if(streams_, [&](const Location& location) {
    return location.slot_bytes == 0 || stage.loops.lanes == 1 ||
           (location.address.axes() & schedule::kAnyLoaded) != 0 ||
           location.address.stride(stage.loops.vector_axis) != Dim(1);
  });
  std::ranges::transform(region, std::back_inserter(at_), &Interval::begin);
  join_loops(region, destination, apart);
}

void Nest::join_loops(const Region& region, const Location& destination, schedule::AxisSet apart) {
  std::vector<Index> indices{destination.address};
  for (int step = 0; step < stage_.body.size(); ++step) {
    const Expr& expr = stage_.body[step];
    std::ranges::copy(expr.guard, std::back_inserter(indices));
    if (expr.kind != Expr::Kind::Load) {
      std::ranges::copy(expr.index, std::back_inserter(indices));
      continue;
    }
    indices.push_back(locations_[step].address);
    if (stage_.reduced != 0) {
      // The order of a sum must not depend on the size of a tile.
      indices.push_back(frame_.pipeline().address(expr));
    }
  }
  int inner = kAbsent;
  for (const int axis : std::views::reverse(stage_.loops.order)) {
    const Interval& outer = region[axis];
    const int transposed = stage_.loops.transposed_axis;
    if (inner != kAbsent && loops_.back().interval.is_whole && axis != transposed &&
        inner != transposed && schedule::has(apart, axis) == schedule::has(apart, inner) &&
        schedule::axes_join(stage_, indices, axis, inner)) {
      loops_.back().interval = joined_with(outer, loops_.back().interval.most);
      at_[axis] = frame_.builder().index(0);
    } else {
      loops_.push_back({axis, outer});
    }
    inner = axis;
  }
  std::ranges::reverse(loops_);
}

bool Nest::has_long_chains() const { return std::ranges::any_of(stage_.body.exprs, is_long_chain); }

int Nest::unroll() const {
  // Short bodies need company to hide their latency; long ones would only spill and compile slowly.
  constexpr int kShort = 10;
  constexpr int kLongPerRegister = 4;
  const int long_body = kLongPerRegister * frame_.target().vector_registers;
  int cost = stage_.body.arithmetic_cost();
  for (const Location& location : locations_) {
    const bool by_lane =
        stage_.loops.lanes > 1 &&
        std::abs(
            stage_.body.stride_of(location.address, stage_.loops.vector_axis).value_or(long_body)) >
            2;
    cost += by_lane ? long_body : 0;
  }
  // Four long chains keep two multiply-add units busy, and repay their compile time in a large
  // stage.
  constexpr int kMostWithChains = 256;
  constexpr double kLargeStage = 1 << 16;
  if (has_long_chains() && cost <= kMostWithChains &&
      cost - stage_.body.arithmetic_cost() < long_body && stage_.points() >= kLargeStage) {
    return 4;
  }
  return cost <= kShort ? 4 : (cost <= long_body ? 2 : 1);
}

void Nest::walk(LoopList loops, const std::function<void()>& body) {
  if (loops.empty()) {
    body();
    return;
  }
  const auto& [axis, interval] = loops.front();
  const Value outside = at_[axis];
  frame_.builder().loop(frame_.builder().index(0), interval.length, 1, [&](Value offset) {
    at_[loops.front().axis] = loops.front().interval.begin + offset;
    walk(loops.subspan(1), body);
  });
  at_[axis] = outside;
}

void Nest::walk_vectors(LoopList loops, int unroll, const Body& body) {
  if (loops.empty()) {
    std::vector<Point> points{here()};
    body(points);
    return;
  }
  Builder& builder = frame_.builder();
  const Interval& interval = loops.back().interval;
  const int lanes = stage_.loops.lanes;
  const auto run = [&](Value offset, int64_t length, Value count) {
    std::vector<Point> points = points_at(loops.back(), offset, length, count);
    body(points);
  };
  walk(loops.first(loops.size() - 1), [&] {
    const int64_t step = int64_t{lanes} * unroll;
    const Value end =
        graph::upper_bound(interval.most) < step ? builder.index(0) : interval.length / step * step;
    builder.loop(builder.index(0), end, step, [&](Value offset) { run(offset, step, {}); });
    if (interval.granule % step == 0) {
      return;
    }
    if (const std::optional<Scalar> rest = (interval.length - end).constant()) {
      if (rest->to<int64_t>() > 0) {
        run(end, rest->to<int64_t>(), {});
      }
      return;
    }
    builder.loop(end, interval.length, lanes, [&](Value offset) {
      run(offset, lanes,
          interval.granule % lanes == 0 ? Value{} : min(interval.length - offset, lanes));
    });
  });
}

bool Nest::reads_far() const {
  return std::ranges::any_of(streams_,
                             [&](const Location& each) { return each.is_far(frame_.target()); });
}

void Nest::prefetch(std::span<const Point> points, const Rows& rows, size_t row) const {
  for (const Location& location : streams_) {
    const Dim ahead = prefetch_distance(location, rows, frame_.target());
    if (ahead != 0 && (row == 0 || schedule::has(location.address.axes(), rows.axis))) {
      prefetch_run(location, points[0].first_offset(location),
                   std::ssize(points) * stage_.loops.lanes, ahead);
    }
  }
}

std::vector<Point> Nest::points_at(const Loop& loop, Value offset, int64_t length,
                                   Value count) const {
  std::vector<Point> points;
  for (int64_t done = 0; done < length; done += stage_.loops.lanes) {
    points.emplace_back(
        frame_.builder(), stage_, at_,
        length - done < stage_.loops.lanes ? frame_.builder().index(length - done) : count);
    points.back().move(loop.axis, loop.interval.begin + offset + done);
  }
  return points;
}

std::vector<Point> Nest::moved(std::span<const Point> points, LoopList along) const {
  std::vector<Point> copies(points.begin(), points.end());
  for (Point& point : copies) {
    for (const Loop& loop : along) {
      point.move(loop.axis, at_[loop.axis]);
    }
  }
  return copies;
}

void Nest::evaluate(std::span<Point> points) const {
  for (int step = 0; step < stage_.body.size(); ++step) {
    const auto evaluate_step = [&] {
      for (Point& point : points) {
        if (!point[step]) {
          point.evaluate(step, locations_[step]);
        }
      }
    };
    if (is_long_chain(stage_.body[step]) && !frame_.target().gpu) {
      frame_.builder().interleave(evaluate_step);
    } else {
      evaluate_step();
    }
  }
}

}  // namespace frit::codegen
