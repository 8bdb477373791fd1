/// The innermost loops of a contraction, which add one block of the K axis to one register tile.
#pragma once

#include <functional>
#include <vector>

#include "codegen/kernel/frame.h"

namespace frit::codegen::cpu {

/// Where the register tiles of one block find an operand.
struct Operand {
  Location location;
  /// In memory. A 16-bit float is widened as it is loaded.
  DType dtype = DType::Float32;
};

class MicroKernel {
 public:
  /// Runs once in every few positions of K.
  using Prefetcher = std::function<void()>;

  MicroKernel(Frame& frame, const Stage& stage, const Region& block, Operand left, Operand right);

  /// The sums for a tile's rows from `row`, each with `vectors` from `column`. Both count from the
  /// start of the block. Past its last row, that row is used again.
  std::vector<Value> sums(Value row, Value column, int vectors, const Prefetcher& prefetch) const;

  /// How often `sums` typically calls its prefetcher.
  int64_t prefetches() const;

 private:
  struct KLoop {
    Value length;
    Dim most;
    Dim left_stride;
    Dim right_stride;
  };

  void find_loops();
  /// Of the position that is `flat` along `axes`, a multiple of `unit`.
  Value offset_at(const Operand& operand, schedule::AxisSet axes, Value flat, int unit) const;
  void walk(size_t level, Value left, Value right, const Prefetcher& prefetch,
            const std::function<void(Value left, Value right)>& body) const;

  Frame& frame_;
  Builder& builder_;
  const Stage& stage_;
  const Region& block_;
  const Operand left_;
  const Operand right_;
  /// Outermost first.
  std::vector<KLoop> loops_;
};

/// How many positions the region reaches along `axes`, laid end to end at their greatest lengths.
Value flat_length(const Region& region, schedule::AxisSet axes);

}  // namespace frit::codegen::cpu
