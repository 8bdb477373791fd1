/// The innermost loops of a contraction, which add one block of the K axis to one register tile.
/// The target's instruction, the decoding of narrow weights and block scales are all steps of
/// these.
#pragma once

#include <functional>
#include <vector>

#include "codegen/kernel/point.h"

namespace frit::codegen::cpu {

/// An expression over a contraction's axes. The lanes of a right operand run along the columns.
struct TileOperand {
  /// One of the stage's results, which is evaluated where its loads lie.
  TileOperand(Frame& frame, const Stage& stage, int result);
  /// The same result, from a panel.
  TileOperand(const Stage& stage, int result, const Location& panel);

  LoopNest nest;
  /// For each step.
  std::vector<Location> locations;
  /// Every address, position and guard.
  std::vector<Index> indices;
  /// If it is given, each packed load also fetches its like in the block that starts here.
  std::vector<Value> next_block;
};

class RegisterTiles {
 public:
  /// Runs once in every few positions of K.
  using Prefetcher = std::function<void()>;

  RegisterTiles(Frame& frame, const Stage& stage, const Region& block, TileOperand left,
                TileOperand right);

  /// The sums for a tile's rows from `row`, each with `vectors` from `column`. Both count from the
  /// start of the block. Past its last row, that row is used again.
  std::vector<Value> sums(Value row, Value column, int vectors, const Prefetcher& prefetch) const;
  /// Stores so many vectors of the right operand where the left one, a panel, would load them.
  void decode(Value column, int vectors) const;

  /// How often `sums` typically calls its prefetcher.
  int64_t prefetches() const;

 private:
  struct KLoop {
    /// The innermost of those that it stands for.
    int axis = 0;
    Value length;
    Dim most;
  };
  using Place = std::vector<Value>;
  using Visit = std::function<void(const Place&)>;

  void find_loops();
  /// `place`, moved by `flat` positions along `axes`, which is a multiple of `unit`.
  Place moved(Place place, std::span<const Index> indices, schedule::AxisSet axes, Value flat,
              int unit) const;
  /// Gives `body` each place along the loops from `level` to `end`.
  void walk(size_t level, size_t end, const Place& place, const Visit& prefetch,
            const Visit& body) const;
  /// At the K positions of `along`. `sum` is that of a block.
  Point evaluate(const TileOperand& operand, Place place, const Place& along, Value count = {},
                 Value sum = {}) const;
  /// Asks for the same positions of K in the next tile of rows, if those lie far away.
  Visit with_next_rows(const Prefetcher& prefetch, std::span<const Place> rows) const;
  std::vector<Value> zeros(size_t count, DType dtype) const;
  void add_block(std::span<const Value> totals, std::span<const Value> sums, Value row,
                 Value column, const Place& along) const;

  Frame& frame_;
  Builder& builder_;
  const Stage& stage_;
  const schedule::RegisterTile& tile_;
  const Region& block_;
  const TileOperand left_;
  const TileOperand right_;
  /// None where the right operand has been decoded already.
  const schedule::AxisSet unrolled_;
  Place start_;
  /// Outermost first.
  std::vector<KLoop> loops_;
  /// The loop that calls the prefetcher, once in so many of its steps.
  size_t fetching_ = 0;
  int64_t interval_ = 1;
};

/// How many positions the region reaches along `axes`, laid end to end at their greatest lengths.
Value flat_length(const Region& region, schedule::AxisSet axes);

}  // namespace frit::codegen::cpu
