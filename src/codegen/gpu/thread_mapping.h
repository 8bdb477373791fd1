/// Shares out a stage's loops among the threads of a block.
///
/// Every thread takes the same number of steps, so barriers and exchanges may stand anywhere. One
/// that has run past the end does the last position again, and only its store is left out: loads
/// then need no test, and can all be under way at once.
#pragma once

#include <functional>
#include <span>
#include <vector>

#include "codegen/kernel/walker.h"

namespace frit::codegen::gpu {

/// Threads that share some loops. Their numbers in the block lie `spacing` apart.
struct ThreadGroup {
  int threads = 1;
  int spacing = 1;

  /// This thread's number in the group.
  Value place(Builder& builder) const;
};

/// The neighbouring `inner` threads, and one from each such group.
std::pair<ThreadGroup, ThreadGroup> split_block(const Builder& builder, int inner);

/// Where a thread stands, and whether that is its own position.
struct Spot {
  Point point;
  Value is_active;
};

class ThreadMapping {
 public:
  using Body = std::function<void(std::span<Spot>)>;

  /// It takes up to `lanes` neighbours at once, as far as whole vectors fill the inner loop. No
  /// axis of `apart` is joined with one outside it.
  ThreadMapping(Frame& frame, LoopNest nest, const Region& region, const Location& destination,
                int lanes, schedule::AxisSet apart = 0);
  ThreadMapping(const ThreadMapping&) = delete;
  ThreadMapping& operator=(const ThreadMapping&) = delete;

  int lanes() const { return nest_.loops.lanes; }
  /// The loops over some of the axes, outermost first.
  std::vector<Loop> loops(schedule::AxisSet axes = ~schedule::AxisSet{0}) const;
  /// How many vectors or points the loops have at most.
  Dim steps(LoopList loops) const;
  /// How many of them each thread of a group takes, which is many if that depends on symbols.
  int64_t iterations(LoopList loops, ThreadGroup group = {}) const;
  Spot start() const;

  /// Walks the loops as one, from `from`. A short walk is one call of `body` with all its spots, so
  /// that what it computes stays in registers; a long one is a loop with up to `unroll` at a time.
  void walk(LoopList loops, ThreadGroup group, const Spot& from, int unroll,
            const Body& body) const;
  /// The same, for a body that takes one spot at a time and is `weight` times as large as one
  /// evaluation.
  void walk_each(LoopList loops, ThreadGroup group, const Spot& from, int64_t weight,
                 const std::function<void(const Spot&)>& body) const;
  /// The spot at one step of the loops, which is active only if they have that step.
  Spot at(LoopList loops, Value step, const Spot& from) const;
  /// The same for a step below `end`, which may lie past the last.
  Spot at_or_last(LoopList loops, Value step, int64_t end, const Spot& from) const;

  /// How many spots to work on side by side, which is fewer the more work each one is.
  int unroll() const;
  void evaluate(std::span<Spot> spots) const;

  /// A single long loop whose length is not a multiple of `lanes` has whole vectors in every tile
  /// but the last. This calls `body` for those tiles, and again for the last.
  static void with_best_lanes(Frame& frame, const LoopNest& nest, const Region& region,
                              const Location& destination, int lanes, schedule::AxisSet apart,
                              const std::function<void(const ThreadMapping&)>& body);

 private:
  int64_t lanes_along(const Loop& loop) const;
  /// How many evaluations may be written out in a row.
  int64_t most_written_out() const;

  Builder& builder_;
  LoopNest nest_;
  Walker walker_;
  std::vector<Loop> loops_;
  bool has_halo_;
};

/// Combines each lane of `value` over a group, in a fixed order, and gives each thread the total.
/// `buffer` has room for the value of every thread of the block.
Value combine_over(ThreadGroup group, Value value, int buffer,
                   const std::function<Value(Value, Value)>& combine);

}  // namespace frit::codegen::gpu
