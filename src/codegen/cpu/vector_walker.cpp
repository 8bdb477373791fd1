#include "codegen/cpu/vector_walker.h"

#include <algorithm>
#include <array>
#include <ranges>

namespace frit::codegen::cpu {
namespace {

/// The end of a loop prefetches nothing new, so the loop must be so many times the distance.
constexpr int64_t kLeastRounds = 4;

/// The functions of polynomials.h, which take one step after another.
bool is_long_chain(const Expr& expr) {
  using enum graph::Op;
  return expr.kind == Expr::Kind::Apply && expr.dtype != DType::Float64 &&
         std::ranges::count(std::array{Exp, Log, Tanh, Erf, Sin, Cos}, expr.op) != 0;
}

}  // namespace

VectorWalker::VectorWalker(Frame& frame, const LoopNest& nest, const Region& region,
                           const Location& destination, schedule::AxisSet apart)
    : Walker(frame, nest, region, destination, apart),
      frame_(frame),
      nest_(nest),
      contiguous_(locations()) {
  // Indices are read beyond the tile, so they must lie in slots, and no loops may be joined.
  bool can_look_ahead = nest.loops.lanes > 1 && loops().size() == nest.loops.order.size();
  for (int step = 0; step < nest.body.size() && can_look_ahead; ++step) {
    const Location& location = locations()[step];
    if (nest.body[step].kind == Expr::Kind::Load) {
      can_look_ahead = location.slot_bytes != 0 && !location.is_packed;
      if (can_look_ahead && (location.address.axes() & schedule::kAnyLoaded) != 0 &&
          nest.body.stride_of(location.address, nest.loops.vector_axis) == 1 &&
          size_hint(location.slot_bytes) > frame.target().l2_bytes) {
        gathered_.push_back(step);
      }
    }
  }
  // Where its guard fails a load points anywhere, and asking for that costs a walk of the page
  // tables.
  for (int step = 0; step < nest.body.size(); ++step) {
    if (nest.reduced() == 0 && !nest.body[step].guard.empty()) {
      contiguous_[step] = {};
    }
  }
  if (nest.reduced() == 0 && !destination.is_non_temporal) {
    contiguous_.push_back(destination);
  }
  std::erase_if(contiguous_, [&](const Location& location) {
    return location.slot_bytes == 0 || nest.loops.lanes == 1 ||
           (location.address.axes() & schedule::kAnyLoaded) != 0 ||
           location.address.stride(nest.loops.vector_axis) != Dim(1);
  });
}

bool VectorWalker::has_long_chains() const {
  return std::ranges::any_of(nest_.body.exprs, is_long_chain);
}

int VectorWalker::unroll() const {
  // Short bodies need company to hide their latency; long ones would only spill and compile slowly.
  constexpr int kShort = 10;
  constexpr int kLongPerRegister = 4;
  const int long_body = kLongPerRegister * frame_.target().vector_registers;
  int cost = nest_.body.arithmetic_cost();
  for (const Location& location : locations()) {
    const bool by_lane =
        nest_.loops.lanes > 1 &&
        std::abs(
            nest_.body.stride_of(location.address, nest_.loops.vector_axis).value_or(long_body)) >
            2;
    cost += by_lane ? long_body : 0;
  }
  // Four long chains keep two multiply-add units busy, and repay their compile time in a large
  // stage.
  constexpr int kMostWithChains = 256;
  constexpr double kLargeStage = 1 << 16;
  if (has_long_chains() && cost <= kMostWithChains &&
      cost - nest_.body.arithmetic_cost() < long_body && nest_.points() >= kLargeStage) {
    return 4;
  }
  return cost <= kShort ? 4 : (cost <= long_body ? 2 : 1);
}

void VectorWalker::walk_vectors(LoopList loops, int unroll, const Body& body) {
  if (loops.empty()) {
    std::vector<Point> points{here()};
    body(points);
    return;
  }
  Builder& builder = frame_.builder();
  const Interval& interval = loops.back().interval;
  const int lanes = nest_.loops.lanes;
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

bool VectorWalker::reads_far() const {
  return std::ranges::any_of(contiguous_,
                             [&](const Location& each) { return each.is_far(frame_.target()); });
}

void VectorWalker::prefetch(std::span<const Point> points, const Rows& rows, size_t row) const {
  for (const int step : gathered_) {
    prefetch_gathered(points, step);
  }
  const bool is_busy = nest_.reduced() != 0 || has_long_chains();
  for (const Location& location : contiguous_) {
    const Dim ahead = prefetch_distance(location, rows, frame_.target(), is_busy);
    if (ahead != 0 && (row == 0 || schedule::has(location.address.axes(), rows.axis))) {
      prefetch_run(location, points[0].first_offset(location),
                   std::ssize(points) * nest_.loops.lanes, ahead);
    }
  }
}

void VectorWalker::prefetch_gathered(std::span<const Point> points, int step) const {
  constexpr int64_t kBytesAhead = 6 << 10;
  const Location& table = locations()[step];
  const int lanes_axis = nest_.loops.vector_axis;
  int64_t bytes = size_hint(nest_.extents[lanes_axis]) * table.element_bytes;
  if (bytes > kBytesAhead) {
    return;
  }
  for (const int axis : std::views::reverse(nest_.loops.order)) {
    if (axis == lanes_axis || !schedule::has(nest_.body[step].axes, axis)) {
      continue;
    }
    const int64_t ahead = schedule::ceil_divide(kBytesAhead, std::max<int64_t>(bytes, 1));
    const int64_t extent = size_hint(nest_.extents[axis]);
    if (extent < kLeastRounds * ahead) {
      bytes *= extent;
      continue;
    }
    std::vector<Value> positions(nest_.rank());
    for (int each = 0; each < nest_.rank(); ++each) {
      positions[each] = points[0].position(each);
    }
    positions[axis] = min(positions[axis] + ahead, nest_.extents[axis] - 1);
    std::array later{Point(frame_.builder(), nest_, positions, {})};
    for (int earlier = 0; earlier < step; ++earlier) {
      if (!schedule::has(nest_.body[earlier].axes, lanes_axis)) {
        evaluate(later, earlier);
      }
    }
    prefetch_run(table, later[0].first_offset(table), std::ssize(points) * nest_.loops.lanes);
    return;
  }
}

std::vector<Point> VectorWalker::points_at(const Loop& loop, Value offset, int64_t length,
                                           Value count) const {
  std::vector<Point> points;
  for (int64_t done = 0; done < length; done += nest_.loops.lanes) {
    points.emplace_back(
        frame_.builder(), nest_, at(),
        length - done < nest_.loops.lanes ? frame_.builder().index(length - done) : count);
    points.back().move(loop.axis, loop.interval.begin + offset + done);
  }
  return points;
}

std::vector<Point> VectorWalker::moved(std::span<const Point> points, LoopList along) const {
  std::vector<Point> copies(points.begin(), points.end());
  for (Point& point : copies) {
    for (const Loop& loop : along) {
      point.move(loop.axis, at()[loop.axis]);
    }
  }
  return copies;
}

void VectorWalker::evaluate_body(std::span<Point> points) const {
  for (int step = 0; step < nest_.body.size(); ++step) {
    if (is_long_chain(nest_.body[step])) {
      frame_.builder().interleave([&] { evaluate(points, step); });
    } else {
      evaluate(points, step);
    }
  }
}

}  // namespace frit::codegen::cpu
