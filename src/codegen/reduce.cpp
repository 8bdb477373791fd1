// Reductions. Long ones are added up block by block, which keeps their rounding error low.

#include <algorithm>
#include <cmath>
#include <numeric>

#include "codegen/nest.h"
#include "codegen/stages.h"
#include "schedule/blocking.h"
#include "schedule/loops.h"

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
    if (!along_lanes_) {
      nest_.walk(outer_, [&] { reduce_each_lane(is_first); });
    } else if (stage_.loops.jammed_axis == kAbsent) {
      nest_.walk(outer_, [&] { reduce_along_lanes({nest_.here()}, nest_.unroll(), is_first); });
    } else {
      nest_.walk(LoopList(outer_).first(outer_.size() - 1), [&] { reduce_jammed(is_first); });
    }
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

  /// Every result is loaded before any is stored, as two of the points may be the same.
  void finish(std::span<const Point> points, std::vector<Value> results, Value is_first) {
    for (size_t n = 0; n < points.size() && !is_first.constant(); ++n) {
      const Value before = points[n].load(destination_, dtype_);
      results[n] =
          select(is_first, results[n], combine(stage_.combiner, dtype_, before, results[n]));
    }
    for (size_t n = 0; n < points.size(); ++n) {
      points[n].store(destination_, results[n]);
    }
  }

  /// Memory is fastest when each of several rows gives one cache line in turn.
  int vectors_in_a_line() const {
    return static_cast<int>(
        std::clamp<int64_t>(schedule::kAlignment / (stage_.loops.lanes * size_of(dtype_)), 1, 2));
  }

  /// Past the end of the axis, the last row is worked on again.
  void reduce_jammed(Value is_first) {
    const auto& [axis, interval] = outer_.back();
    const int64_t count = std::min<int64_t>(schedule::kJammedRows, interval.most);
    builder_.loop(builder_.index(0), interval.length, count, [&](Value offset) {
      std::vector<Point> rows(count, nest_.here());
      for (int n = 0; n < count; ++n) {
        const Value row =
            interval.granule % count == 0 ? offset + n : min(offset + n, interval.length - 1);
        rows[n].move(axis, interval.begin + row);
      }
      const bool is_few = stage_.extents[axis] < schedule::kJammedRows;
      reduce_along_lanes(rows, is_few ? 2 : vectors_in_a_line(), is_first);
    });
  }

  /// The lanes hold parts of one result, for each of `rows`.
  void reduce_along_lanes(const std::vector<Point>& rows, int unroll, Value is_first) {
    const int lanes = stage_.loops.lanes;
    unroll = static_cast<int>(
        std::min<int64_t>(unroll, schedule::ceil_divide(reduced_.back().interval.most, lanes)));
    const int64_t width = int64_t{lanes} * unroll;
    const int64_t run = std::min(width, reduced_.back().interval.most);
    std::vector<int64_t> blocks = blocks_of(reduced_, kLongestRun * run);
    blocks.back() = schedule::round_up(blocks.back(), width);
    const bool cascades = most_points(reduced_) > kLongestRun * run;
    const DType wide = cascades && dtype_ == DType::Float32 && stage_.combiner == graph::Op::Add
                           ? DType::Float64
                           : dtype_;
    std::vector<Value> totals(rows.size());
    std::ranges::generate(totals, [&] { return builder_.variable(convert(identity_, wide)); });
    const int jammed = stage_.loops.jammed_axis;
    walk_blocks(reduced_, blocks, builder_, [&](LoopList block, Value /*is_first*/) {
      std::vector<std::vector<Value>> variables(rows.size());
      std::ranges::generate(variables, [&] { return accumulators(unroll); });
      nest_.walk_vectors(block, unroll, [&](std::span<Point> vectors) {
        for (size_t row = 0; row < rows.size(); ++row) {
          std::vector<Point> points(vectors.begin(), vectors.end());
          for (size_t n = 0; n < points.size() && jammed != kAbsent; ++n) {
            points[n].move(jammed, rows[row].position(jammed));
          }
          nest_.prefetch(points, {jammed, reduced_.back().interval.most, std::ssize(rows)}, row);
          accumulate(points, variables[row]);
        }
      });
      for (size_t row = 0; row < rows.size(); ++row) {
        const Value part = convert(combine_lanes(variables[row]), wide);
        builder_.assign(
            totals[row],
            cascades ? combine(stage_.combiner, wide, builder_.read(totals[row]), part) : part);
      }
    });
    for (Value& total : totals) {
      total = convert(builder_.read(total), dtype_);
    }
    finish(rows, totals, is_first);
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
    const bool streams = limit <= 2 * kRowsAtOnce && nest_.reads_far();
    const int unroll = streams ? std::min(nest_.unroll(), vectors_in_a_line()) : nest_.unroll();
    walk_blocks(reduced_, blocks_of(reduced_, limit), builder_, [&](LoopList block, Value starts) {
      const Rows rows_ahead{block.back().axis, inner_.back().interval.most,
                            block.back().interval.most};
      nest_.walk_vectors(inner_, unroll, [&](std::span<Point> results) {
        const std::vector<Value> variables = accumulators(results.size());
        nest_.walk(block, [&] {
          std::vector<Point> points = nest_.moved(results, block);
          nest_.prefetch(points, rows_ahead);
          accumulate(points, variables);
        });
        std::vector<Value> sums;
        std::ranges::transform(variables, std::back_inserter(sums),
                               [&](Value each) { return builder_.read(each); });
        finish(results, sums, is_first & starts);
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
