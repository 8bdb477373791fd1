/// The loops of one stage over one region.
#pragma once

#include <functional>
#include <span>
#include <vector>

#include "codegen/cpu/prefetch.h"
#include "codegen/kernel/point.h"

namespace frit::codegen {

struct Loop {
  int axis = 0;
  Interval interval;
};
using LoopList = std::span<const Loop>;

/// The part of `whole` that starts `offset` into it, in steps of `block`.
Interval block_of(const Interval& whole, Value offset, const Dim& block);

/// One interval for an axis and a whole inner one of `run` positions, laid end to end.
Interval joined_with(const Interval& outer, const Dim& run);

/// Runs `body` on each block of the loops, with the loops cut down to that block and whether it is
/// the first. `blocks` gives a length for each loop.
void walk_blocks(LoopList loops, std::span<const Dim> blocks, Builder& builder,
                 const std::function<void(LoopList, Value is_first)>& body);

class Nest {
 public:
  using Body = std::function<void(std::span<Point>)>;

  /// No axis of `apart` is joined with one outside it.
  Nest(Frame& frame, const Stage& stage, const Region& region, const Location& destination,
       schedule::AxisSet apart = 0);

  /// Outermost first. Axes that lie end to end in every access are one loop, named by the
  /// innermost.
  const std::vector<Loop>& loops() const { return loops_; }
  /// How many vectors to work on side by side, which is fewer the more work each one is.
  int unroll() const;
  bool has_long_chains() const;

  void walk(LoopList loops, const std::function<void()>& body);
  /// The last loop runs across the lanes. `body` gets up to `unroll` points at a time.
  void walk_vectors(LoopList loops, int unroll, const Body& body);
  /// The point at which the enclosing walks stand.
  Point here() const { return {frame_.builder(), stage_, at_}; }
  /// The vectors that cover `length` positions of a loop. With `count`, only so many lanes are in
  /// use.
  std::vector<Point> points_at(const Loop& loop, Value offset, int64_t length, Value count) const;
  /// The same points, moved along other axes to where the walks now stand.
  std::vector<Point> moved(std::span<const Point> points, LoopList along) const;

  /// Evaluates every step that is not yet set, for all the points in turn.
  void evaluate(std::span<Point> points) const;
  const Location& location_of(int load) const { return locations_[load]; }

  /// For neighbouring points, in the given one of the rows that are walked at once.
  void prefetch(std::span<const Point> points, const Rows& rows, size_t row = 0) const;
  bool reads_far() const;

 private:
  void join_loops(const Region& region, const Location& destination, schedule::AxisSet apart);

  Frame& frame_;
  const Stage& stage_;
  std::vector<Location> locations_;
  /// The accesses of slots that are contiguous across the lanes.
  std::vector<Location> streams_;
  std::vector<Loop> loops_;
  std::vector<Value> at_;
};

}  // namespace frit::codegen
