/// The loops of one nest, whose last runs across the lanes of vectors.
#pragma once

#include <functional>
#include <span>
#include <vector>

#include "codegen/cpu/prefetch.h"
#include "codegen/kernel/walker.h"

namespace frit::codegen::cpu {

class VectorWalker : public Walker {
 public:
  using Body = std::function<void(std::span<Point>)>;

  VectorWalker(Frame& frame, const LoopNest& nest, const Region& region,
               const Location& destination, schedule::AxisSet apart = 0);

  /// How many vectors to work on side by side, which is fewer the more work each one is.
  int unroll() const;
  bool has_long_chains() const;

  /// `body` gets up to `unroll` points at a time.
  void walk_vectors(LoopList loops, int unroll, const Body& body);
  /// The vectors that cover `length` positions of a loop. With `count`, only so many lanes are in
  /// use.
  std::vector<Point> points_at(const Loop& loop, Value offset, int64_t length, Value count) const;
  /// The same points, moved along other axes to where the walks now stand.
  std::vector<Point> moved(std::span<const Point> points, LoopList along) const;
  void evaluate_body(std::span<Point> points) const;

  /// For neighbouring points, in the given one of the rows that are walked at once.
  void prefetch(std::span<const Point> points, const Rows& rows, size_t row = 0) const;
  bool reads_far() const;

 private:
  /// Asks for the row that a later index names.
  void prefetch_gathered(std::span<const Point> points, int step) const;

  Frame& frame_;
  const LoopNest& nest_;
  /// The accesses of slots that are contiguous across the lanes.
  std::vector<Location> contiguous_;
  /// The loads of rows of a large table.
  std::vector<int> gathered_;
};

}  // namespace frit::codegen::cpu
