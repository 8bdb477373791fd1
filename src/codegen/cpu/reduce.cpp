// Reductions. Long ones are added up block by block, which keeps their rounding error low.

#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>

#include "codegen/cpu/sliding.h"
#include "codegen/cpu/stages.h"
#include "codegen/cpu/vector_walker.h"
#include "schedule/tiling/blocks.h"

namespace frit::codegen::cpu {
namespace {

/// One lane of one accumulator takes at most this many terms before it is emptied.
constexpr int64_t kLongestRun = 256;
/// Rows that are read side by side: enough to pay for visiting the result, few enough to prefetch.
constexpr int64_t kRowsAtOnce = 8;

Shape most_of(LoopList loops) {
  Shape lengths;
  for (const Loop& loop : loops) {
    lengths.push_back(loop.interval.most);
  }
  return lengths;
}

/// The least of `most` and the greatest length that the interval can have.
int64_t at_most(const Interval& interval, int64_t most) {
  return std::min(graph::upper_bound(interval.most), most);
}

/// The square root of the number of terms is the length of block that rounds least. For a symbolic
/// number it is a tangent to that, from a million terms.
Dim root_of(const Dim& terms) {
  constexpr int64_t kTangentRoot = 1024;
  return terms.is_constant() ? Dim(static_cast<int64_t>(std::sqrt(static_cast<double>(terms))))
                             : (terms / kTangentRoot + kTangentRoot) / 2;
}

class Reduction {
 public:
  Reduction(Frame& frame, const Stage& stage, const Region& region, const Location& destination,
            std::vector<Prefetch> prefetches)
      : builder_(frame.builder()),
        stage_(stage),
        destination_(destination),
        dtype_(frame.pipeline().value(stage.value).dtype),
        identity_(constant_of(builder_, graph::identity_of(stage.combiner(), dtype_), dtype_)),
        walker_(frame, stage, region, destination),
        prefetches_(std::move(prefetches)) {
    const int lanes_axis = stage.loops.vector_axis;
    along_lanes_ = lanes_axis == kAbsent || schedule::has(stage.reduced(), lanes_axis);
    for (const Loop& loop : walker_.loops()) {
      if (schedule::has(stage.reduced(), loop.axis)) {
        reduced_.push_back(loop);
      } else {
        const bool is_inner = !along_lanes_ && (!reduced_.empty() || loop.axis == lanes_axis ||
                                                loop.axis == stage.loops.jam.axis);
        (is_inner ? inner_ : outer_).push_back(loop);
      }
    }
  }

  void emit(Value is_first) {
    if (!along_lanes_) {
      walker_.walk(outer_, [&] { reduce_each_lane(is_first); });
    } else if (stage_.loops.jam.axis == kAbsent) {
      walker_.walk(outer_,
                   [&] { reduce_along_lanes({walker_.here()}, walker_.unroll(), is_first); });
    } else {
      reduce_jammed(is_first);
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
    walker_.evaluate_body(points);
    for (size_t n = 0; n < points.size(); ++n) {
      const Value before = builder_.read(variables[n]);
      const Value after = points[n].added_to(before, dtype_);
      builder_.assign(variables[n], along_lanes_ ? points[n].or_else(after, before) : after);
    }
  }

  Value combine_lanes(const std::vector<Value>& variables) {
    std::vector<Value> parts;
    std::ranges::transform(variables, std::back_inserter(parts),
                           [&](Value each) { return builder_.read(each); });
    for (size_t next = 0; next + 1 < parts.size(); next += 2) {
      parts.push_back(combine(stage_.combiner(), dtype_, parts[next], parts[next + 1]));
    }
    Value total = parts.back();
    while (total.lanes() > 1) {
      std::vector<int> picks(total.lanes() / 2);
      std::iota(picks.begin(), picks.end(), 0);
      const Value low = builder_.shuffle(total, total, picks);
      std::iota(picks.begin(), picks.end(), total.lanes() / 2);
      total = combine(stage_.combiner(), dtype_, low, builder_.shuffle(total, total, picks));
    }
    return total;
  }

  /// Every result is loaded before any is stored, as two of the points may be the same.
  void finish(std::span<const Point> points, std::vector<Value> results, Value is_first) {
    for (size_t n = 0; n < points.size() && !is_first.constant(); ++n) {
      const Value before = points[n].load(destination_, dtype_);
      results[n] =
          select(is_first, results[n], combine(stage_.combiner(), dtype_, before, results[n]));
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

  /// Gives `body` a few positions of the loop at a time. Past its end, the last is given again.
  void walk_jammed(const Loop& loop, int most,
                   const std::function<void(std::span<const Value>)>& body) {
    const Interval& interval = loop.interval;
    const int64_t count = at_most(interval, most);
    builder_.loop(builder_.index(0), interval.length, count, [&](Value offset) {
      std::vector<Value> positions;
      for (int n = 0; n < count; ++n) {
        const bool may_pass = interval.granule % count != 0;
        positions.push_back(interval.begin +
                            (may_pass ? min(offset + n, interval.length - 1) : offset + n));
      }
      body(positions);
    });
  }

  /// Each of the points at each position of an axis.
  static std::vector<Point> jam(std::span<const Point> points, int axis,
                                std::span<const Value> positions) {
    std::vector<Point> all;
    for (const Value position : positions) {
      for (const Point& point : points) {
        all.emplace_back(point).move(axis, position);
      }
    }
    return all;
  }

  void reduce_jammed(Value is_first) {
    const schedule::Loops& loops = stage_.loops;
    const auto outer = std::ranges::find(outer_, loops.outer_jam.axis, &Loop::axis);
    const bool is_few = graph::upper_bound(stage_.extents[loops.jam.axis]) < loops.jam.count;
    const int unroll = outer != outer_.end() ? 1 : is_few ? 2 : vectors_in_a_line();
    const auto walk_inner = [&](LoopList around, std::span<const Value> across) {
      walker_.walk(around, [&] {
        walk_jammed(outer_.back(), loops.jam.count, [&](std::span<const Value> positions) {
          std::vector<Point> first{walker_.here()};
          first = across.empty() ? first : jam(first, outer->axis, across);
          reduce_along_lanes(jam(first, loops.jam.axis, positions), unroll, is_first,
                             across.size());
        });
      });
    };
    if (outer == outer_.end()) {
      walk_inner({outer_.begin(), outer - 1}, {});
      return;
    }
    walker_.walk({outer_.begin(), outer}, [&] {
      walk_jammed(*outer, loops.outer_jam.count, [&](std::span<const Value> across) {
        walk_inner({outer + 1, outer_.end() - 1}, across);
      });
    });
  }

  /// The lanes hold parts of one result, for each of `rows`. The first `across` of them differ
  /// along the outer jammed axis.
  void reduce_along_lanes(const std::vector<Point>& rows, int unroll, Value is_first,
                          size_t across = 0) {
    const int lanes = stage_.loops.lanes;
    const int64_t run = at_most(reduced_.back().interval, int64_t{lanes} * unroll);
    unroll = static_cast<int>(schedule::ceil_divide(run, lanes));
    const Shape lengths = most_of(reduced_);
    Shape blocks = schedule::block_lengths(lengths, kLongestRun * run);
    blocks.back() = schedule::round_up(blocks.back(), lanes * unroll);
    const bool cascades = graph::upper_bound(lengths.numel()) > kLongestRun * run;
    const DType wide = cascades && dtype_ == DType::Float32 && stage_.combiner() == graph::Op::Add
                           ? DType::Float64
                           : dtype_;
    std::vector<Value> totals(rows.size());
    std::ranges::generate(totals, [&] { return builder_.variable(convert(identity_, wide)); });
    const Rows ahead{across == 0 ? stage_.loops.jam.axis : stage_.loops.outer_jam.axis,
                     stage_.is_product() ? lengths.numel() : lengths.back(),
                     static_cast<int64_t>(across == 0 ? rows.size() : across)};
    walk_blocks(reduced_, blocks, builder_, [&](LoopList block, Value /*is_first*/) {
      std::vector<std::vector<Value>> variables(rows.size());
      std::ranges::generate(variables, [&] { return accumulators(unroll); });
      walker_.walk_vectors(block, unroll, [&](std::span<Point> vectors) {
        for (size_t row = 0; row < rows.size(); ++row) {
          std::vector<Point> points(vectors.begin(), vectors.end());
          for (Point& point : points) {
            for (const Loop& loop : outer_) {
              point.move(loop.axis, rows[row].position(loop.axis));
            }
          }
          if (prefetches_.empty() && row < ahead.at_once) {  // or else they have fetched this tile
            walker_.prefetch(points, ahead, row);
          }
          issue_prefetches(prefetches_, points);
          accumulate(points, variables[row]);
        }
      });
      for (size_t row = 0; row < rows.size(); ++row) {
        const Value part = convert(combine_lanes(variables[row]), wide);
        builder_.assign(
            totals[row],
            cascades ? combine(stage_.combiner(), wide, builder_.read(totals[row]), part) : part);
      }
    });
    for (Value& total : totals) {
      total = convert(builder_.read(total), dtype_);
    }
    finish(rows, totals, is_first);
  }

  /// Each lane has a result of its own, to which it adds a few rows at a time.
  void reduce_each_lane(Value is_first) {
    const Shape lengths = most_of(reduced_);
    const Dim rows = lengths.numel();
    const Dim root = root_of(rows);
    Dim limit = max(kRowsAtOnce, min(rows / kLongestRun, root));
    if (graph::upper_bound(rows) <= 4 * kRowsAtOnce ||
        stage_.points(~stage_.reduced()) <=
            static_cast<double>(stage_.loops.lanes * walker_.unroll())) {
      limit = max(kLongestRun, root);
    }
    const bool is_bound_by_memory = size_hint(limit) <= 2 * kRowsAtOnce && walker_.reads_far();
    const int unroll =
        is_bound_by_memory ? std::min(walker_.unroll(), vectors_in_a_line()) : walker_.unroll();
    walk_blocks(reduced_, schedule::block_lengths(lengths, limit), builder_,
                [&](LoopList block, Value starts) {
                  walk_results(unroll, [&](std::span<Point> results, size_t in_a_row) {
                    add_block(block, results, in_a_row, is_first & starts);
                  });
                });
  }

  /// `body` also gets how many of the points are neighbours.
  void walk_results(int unroll, const std::function<void(std::span<Point>, size_t)>& body) {
    const LoopList loops = inner_;
    if (loops.size() < 2 || loops[loops.size() - 2].axis != stage_.loops.jam.axis) {
      walker_.walk_vectors(loops, unroll, [&](std::span<Point> row) { body(row, row.size()); });
      return;
    }
    walker_.walk(loops.first(loops.size() - 2), [&] {
      walk_jammed(
          loops[loops.size() - 2], stage_.loops.jam.count, [&](std::span<const Value> positions) {
            walker_.walk_vectors(loops.last(1), std::min(unroll, 2), [&](std::span<Point> row) {
              std::vector<Point> results = jam(row, stage_.loops.jam.axis, positions);
              body(results, row.size());
            });
          });
    });
  }

  void add_block(LoopList block, std::span<const Point> results, size_t in_a_row, Value is_first) {
    const Rows ahead{block.back().axis, inner_.back().interval.most, block.back().interval.most};
    const std::vector<Value> variables = accumulators(results.size());
    walker_.walk(block, [&] {
      std::vector<Point> points = walker_.moved(results, block);
      walker_.prefetch(std::span(points).first(in_a_row), ahead);
      accumulate(points, variables);
    });
    std::vector<Value> sums;
    std::ranges::transform(variables, std::back_inserter(sums),
                           [&](Value each) { return builder_.read(each); });
    finish(results, sums, is_first);
  }

  Builder& builder_;
  const Stage& stage_;
  const Location& destination_;
  const DType dtype_;
  const Value identity_;
  VectorWalker walker_;
  const std::vector<Prefetch> prefetches_;
  bool along_lanes_ = false;
  /// The kept axes are `outer_` and `inner_`, around and within the blocks of `reduced_`.
  std::vector<Loop> outer_;
  std::vector<Loop> reduced_;
  std::vector<Loop> inner_;
};

}  // namespace

void emit_reduce(const Work& work) {
  if (const auto* window = std::get_if<schedule::SlidingWindow>(&work.section.loops)) {
    emit_sliding(work, *window);
  } else {
    Reduction(work.frame, work.stage, work.region, work.destination, prefetches_of(work))
        .emit(work.is_first);
  }
}

}  // namespace frit::codegen::cpu
