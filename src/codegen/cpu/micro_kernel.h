/// The innermost loops of a contraction, which add a block of terms to one register tile.
#pragma once

#include <functional>
#include <vector>

#include "codegen/kernel/frame.h"

namespace frit::codegen {

/// Where the register tiles of one block find an operand.
struct Factor {
  Location location;
  /// In memory. A 16-bit float is widened as it is loaded.
  DType dtype = DType::Float32;
};

class Multiplier {
 public:
  /// Runs before every few terms.
  using Errand = std::function<void()>;

  Multiplier(Frame& frame, const Stage& stage, const Region& block, Factor left, Factor right);

  /// The sums for a tile's rows from `row`, each with `vectors` from `column`. Both count from the
  /// start of the block. Past its last row, that row is used again.
  std::vector<Value> sums(Value row, Value column, int vectors, const Errand& errand) const;

  /// How often `sums` typically runs its errand.
  int64_t errands() const;

 private:
  struct TermLoop {
    Value length;
    Dim most;
    Dim left_stride;
    Dim right_stride;
  };

  void find_loops();
  /// Of the position that is `flat` along `axes`, a multiple of `unit`.
  Value offset_at(const Factor& factor, schedule::AxisSet axes, Value flat, int unit) const;
  void walk(size_t level, Value left, Value right, const Errand& errand,
            const std::function<void(Value left, Value right)>& body) const;

  Frame& frame_;
  Builder& builder_;
  const Stage& stage_;
  const Region& block_;
  const Factor left_;
  const Factor right_;
  /// Outermost first.
  std::vector<TermLoop> loops_;
};

/// How many positions the region reaches along `axes`, laid end to end at their greatest lengths.
Value flat_length(const Region& region, schedule::AxisSet axes);

}  // namespace frit::codegen
