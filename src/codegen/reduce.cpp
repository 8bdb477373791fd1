// Reductions. Long ones are added up block by block, which keeps their rounding error low.

#include <algorithm>
#include <cmath>
#include <numeric>

#include "codegen/nest.h"
#include "codegen/stages.h"
#include "schedule/blocking.h"

namespace frit::codegen {
namespace {

/// One lane of one accumulator takes at most this many terms before it is emptied.
constexpr int64_t kLongestRun = 256;
/// Rows that are read side by side: enough to pay for visiting the result, few enough to prefetch.
constexpr int64_t kRowsAtOnce = 8;

int64_t most_points(LoopList loops) {
  return std::accumulate(
      loops.begin(), loops.end(), int64_t{1},
      [](int64_t points, const Loop& loop) { return points * loop.interval.most; });
}

std::vector<int64_t> blocks_of(LoopList loops, int64_t limit) {
  std::vector<int64_t> lengths;
  for (const Loop& loop : loops) {
    lengths.push_back(loop.interval.most);
  }
  return schedule::block_lengths(lengths, limit);
}

class Reduction {
 public:
  Reduction(Frame& frame, const Stage& stage, const Region& region, const Location& destination)
      : builder_(frame.builder()),
        stage_(stage),
        destination_(destination),
        dtype_(frame.pipeline().values[stage.value].dtype),
        identity_(constant_of(builder_, graph::identity_of(stage.combiner, dtype_), dtype_)),
        nest_(frame, stage, region, destination) {
    const int lanes_axis = stage.loops.vector_axis;
    along_lanes_ = lanes_axis == kAbsent || schedule::has(stage.reduced, lanes_axis);
    for (const Loop& loop : nest_.loops()) {
      if (schedule::has(stage.reduced, loop.axis)) {
        reduced_.push_back(loop);
      } else {
        const bool is_inner = !along_lanes_ && (!reduced_.empty() || loop.axis == lanes_axis);
        (is_inner ? inner_ : outer_).push_back(loop);
      }
    }
  }

  void emit(Value is_first) {
    nest_.walk(outer_,
               [&] { along_lanes_ ? reduce_along_lanes(is_first) : reduce_each_lane(is_first); });
  }

 private:
  std::vector<Value> accumulators(size_t count) {
    std::vector<Value> variables(count);
    std::ranges::generate(variables, [&] {
      return builder_.variable(builder_.broadcast(identity_, stage_.loops.lanes));
    });
    return variables;
  }

  void accumulate(std::span<Point> points, const std::vector<Value>& variables) {
    nest_.evaluate(points);
    for (size_t n = 0; n < points.size(); ++n) {
      const Value before = builder_.read(variables[n]);
      const Value term = points[n][stage_.results[0]];
      const Value after = stage_.results.size() == 2
                              ? multiply_add(term, points[n][stage_.results[1]], before)
                              : combine(stage_.combiner, dtype_, before, term);
      builder_.assign(variables[n], along_lanes_ ? points[n].or_else(after, before) : after);
    }
  }

  Value combine_lanes(const std::vector<Value>& variables) {
    std::vector<Value> parts;
    std::ranges::transform(variables, std::back_inserter(parts),
                           [&](Value each) { return builder_.read(each); });
    for (size_t next = 0; next + 1 < parts.size(); next += 2) {
      parts.push_back(combine(stage_.combiner, dtype_, parts[next], parts[next + 1]));
    }
    Value total = parts.back();
    while (total.lanes() > 1) {
      std::vector<int> picks(total.lanes() / 2);
      std::iota(picks.begin(), picks.end(), 0);
      const Value low = builder_.shuffle(total, total, picks);
      std::iota(picks.begin(), picks.end(), total.lanes() / 2);
      total = combine(stage_.combiner, dtype_, low, builder_.shuffle(total, total, picks));
    }
    return total;
  }

  void finish(const Point& point, Value result, Value is_first) {
    if (!is_first.constant()) {
      result = select(is_first, result,
                      combine(stage_.combiner, dtype_, point.load(destination_, dtype_), result));
    }
    point.store(destination_, result);
  }

  /// The lanes hold parts of one result.
  void reduce_along_lanes(Value is_first) {
    const int lanes = stage_.loops.lanes;
    const int unroll = static_cast<int>(std::min<int64_t>(
        nest_.unroll(), schedule::ceil_divide(reduced_.back().interval.most, lanes)));
    const int64_t width = int64_t{lanes} * unroll;
    const int64_t run = std::min(width, reduced_.back().interval.most);
    std::vector<int64_t> blocks = blocks_of(reduced_, kLongestRun * run);
    blocks.back() = schedule::round_up(blocks.back(), width);
    const bool cascades = most_points(reduced_) > kLongestRun * run;
    const DType wide = cascades && dtype_ == DType::Float32 && stage_.combiner == graph::Op::Add
                           ? DType::Float64
                           : dtype_;
    const Value total = builder_.variable(convert(identity_, wide));
    walk_blocks(reduced_, blocks, builder_, [&](LoopList block, Value /*is_first*/) {
      const std::vector<Value> variables = accumulators(unroll);
      nest_.walk_vectors(block, unroll, [&](std::span<Point> points) {
        nest_.prefetch(points, {});
        accumulate(points, variables);
      });
      const Value part = convert(combine_lanes(variables), wide);
      builder_.assign(total,
                      cascades ? combine(stage_.combiner, wide, builder_.read(total), part) : part);
    });
    finish(nest_.here(), convert(builder_.read(total), dtype_), is_first);
  }

  /// Each lane has a result of its own, to which it adds a few rows at a time.
  void reduce_each_lane(Value is_first) {
    const int64_t rows = most_points(reduced_);
    const auto root = static_cast<int64_t>(std::sqrt(static_cast<double>(rows)));
    int64_t limit = std::max(kRowsAtOnce, std::min(rows / kLongestRun, root));
    if (rows <= 4 * kRowsAtOnce || stage_.points(~stage_.reduced) <=
                                       static_cast<double>(stage_.loops.lanes * nest_.unroll())) {
      limit = std::max(kLongestRun, root);
    }
    walk_blocks(reduced_, blocks_of(reduced_, limit), builder_, [&](LoopList block, Value starts) {
      const Rows rows_ahead{block.back().axis, inner_.back().interval.most,
                            block.back().interval.most};
      nest_.walk_vectors(inner_, nest_.unroll(), [&](std::span<Point> results) {
        const std::vector<Value> variables = accumulators(results.size());
        nest_.walk(block, [&] {
          std::vector<Point> points = nest_.moved(results, block);
          nest_.prefetch(points, rows_ahead);
          accumulate(points, variables);
        });
        for (size_t n = 0; n < results.size(); ++n) {
          finish(results[n], builder_.read(variables[n]), is_first & starts);
        }
      });
    });
  }

  Builder& builder_;
  const Stage& stage_;
  const Location& destination_;
  const DType dtype_;
  const Value identity_;
  Nest nest_;
  bool along_lanes_ = false;
  /// The kept axes are `outer_` and `inner_`, around and within the blocks of `reduced_`.
  std::vector<Loop> outer_;
  std::vector<Loop> reduced_;
  std::vector<Loop> inner_;
};

}  // namespace

void emit_reduce(Frame& frame, const Stage& stage, const Region& region,
                 const Location& destination, Value is_first) {
  Reduction(frame, stage, region, destination).emit(is_first);
}

}  // namespace frit::codegen
