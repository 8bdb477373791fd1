#include "codegen/cpu/interior.h"

#include <algorithm>
#include <set>

namespace frit::codegen::cpu {
namespace {

/// A row of so few vectors is nearly all edge. It is written out, which folds constant guards away.
constexpr int kShortRow = 4;
/// More would gain a Map of short chains nothing, as its points do not wait for each other.
constexpr int kMostUnrolled = 2;

/// For each linear guard, it or its opposite: whichever holds in the middle of the stage.
std::set<Index> central_conditions(const LoopNest& nest, const Point& point) {
  const auto middle = [](const schedule::Atom& axis) {
    return Index(size_hint(axis.range.high) / 2);
  };
  std::set<Index> conditions;
  for (const Expr& expr : nest.body.exprs) {
    for (const Index& condition : expr.guard) {
      if (point.is_linear(condition)) {
        conditions.insert(size_hint(condition.substitute(middle).constant()) >= 0
                              ? condition
                              : opposite_of(condition));
      }
    }
  }
  return conditions;
}

/// The offsets into the row between which every condition holds: [first, second).
std::pair<Value, Value> interior_of(const std::set<Index>& conditions, const Point& start,
                                    const Loop& row) {
  Value low = row.interval.length * 0;
  Value high = row.interval.length;
  for (const Index& condition : conditions) {
    const int64_t stride = *condition.stride(row.axis);
    const Value margin = start.value_of(condition, false);
    if (stride > 0) {
      low = max(low, (stride - 1 - margin) / stride);
    } else {
      high = select(margin < 0, 0, stride == 0 ? high : min(high, margin / -stride + 1));
    }
  }
  return {low, high};
}

}  // namespace

void walk_splitting(Builder& builder, const LoopNest& nest, VectorWalker& walker,
                    const VectorWalker::Body& body) {
  const LoopList loops = walker.loops();
  const int lanes = nest.loops.lanes;
  const int unroll =
      walker.has_long_chains() ? walker.unroll() : std::min(walker.unroll(), kMostUnrolled);
  const std::set<Index> conditions =
      lanes > 1 ? central_conditions(nest, walker.here()) : std::set<Index>();
  const bool is_short =
      !conditions.empty() && graph::upper_bound(loops.back().interval.most) <= kShortRow * lanes;
  if (conditions.empty() || is_short) {
    const bool unrolls = is_short && walker.unroll() > 1 && loops.back().interval.is_whole;
    walker.walk_vectors(loops, unrolls ? kShortRow : unroll, body);
    return;
  }
  const Loop& row = loops.back();
  const Value length = row.interval.length;
  const int64_t step = int64_t{lanes} * unroll;
  walker.walk(loops.first(loops.size() - 1), [&] {
    const auto [low, high] =
        interior_of(conditions, walker.points_at(row, builder.index(0), lanes, {})[0], row);
    const Value begin = min((low + (lanes - 1)) / lanes * lanes, length);
    const Value end = begin + max(high - begin, 0) / step * step;
    // Its loads have no guards, so they must not move out to where the interior may be empty.
    builder.when(begin < end, [&] {
      builder.loop(begin, end, step, [&](Value offset) {
        std::vector<Point> points = walker.points_at(row, offset, step, {});
        for (Point& point : points) {
          point.assume(conditions);
        }
        body(points);
      });
    });
    // One loop serves both edges, by leaping over the interior.
    builder.loop(builder.index(0), length - (end - begin), lanes, [&](Value done) {
      const Value offset = select(done < begin, done, done + (end - begin));
      const Value count = row.interval.granule % lanes == 0 ? Value{} : min(length - offset, lanes);
      std::vector<Point> points = walker.points_at(row, offset, lanes, count);
      body(points);
    });
  });
}

}  // namespace frit::codegen::cpu
