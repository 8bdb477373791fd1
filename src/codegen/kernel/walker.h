/// The loops of one nest over one region.
#pragma once

#include <functional>
#include <span>
#include <vector>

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

/// Gives `body` each offset below `length`, in a loop or written out.
void walk_interval(Value length, bool is_unrolled, const std::function<void(Value)>& body);

/// Runs `body` on each block of the loops, with the loops cut down to that block and whether it is
/// the first. `blocks` gives a length for each loop.
void walk_blocks(LoopList loops, std::span<const Dim> blocks, Builder& builder,
                 const std::function<void(LoopList, Value is_first)>& body);

class Walker {
 public:
  /// No axis of `apart` is joined with one outside it.
  Walker(Frame& frame, const LoopNest& nest, const Region& region, const Location& destination,
         schedule::AxisSet apart = 0);

  /// Outermost first. Axes that lie end to end in every access are one loop, named by the
  /// innermost.
  const std::vector<Loop>& loops() const { return loops_; }
  void walk(LoopList loops, const std::function<void()>& body);
  /// The point at which the enclosing walks stand.
  Point here() const { return {frame_.builder(), nest_, at_}; }
  /// Evaluates a step for all the points in turn, but for those where it is set.
  void evaluate(std::span<Point> points, int step) const;
  const Location& location_of(int load) const { return locations_[load]; }
  /// For each step.
  const std::vector<Location>& locations() const { return locations_; }
  /// For each axis, where the enclosing walks stand.
  const std::vector<Value>& at() const { return at_; }

 private:
  void join_loops(const Region& region, const Location& destination, schedule::AxisSet apart);

  Frame& frame_;
  const LoopNest& nest_;
  std::vector<Location> locations_;
  std::vector<Loop> loops_;
  std::vector<Value> at_;
};

}  // namespace frit::codegen
