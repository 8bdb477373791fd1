/// How one block of threads shares out a tile. The cost model and the code generator both follow
/// it.
#pragma once

#include <algorithm>
#include <span>
#include <vector>

#include "schedule/ir/cluster.h"

namespace frit::schedule::gpu {

/// Each may then have 128 registers.
inline constexpr int kMostThreads = 512;

/// A thread holds up to this many elements of a value in registers, from one member to the next.
inline constexpr int kMostHeld = 32;
/// Or this many where they are the sums of fragments, whose blocks are small.
inline constexpr int kMostSums = 128;

/// Stands for a symbolic length in the choices that are right for any.
inline constexpr int64_t kUnbounded = 1 << 20;
inline int64_t nominal(const Dim& length) {
  return length.is_constant() ? length.value() : std::min(graph::upper_bound(length), kUnbounded);
}

/// The points along some axes, where each size symbol is large. What suits large tensors costs
/// small ones a launch or two, while what suits small ones would slow large ones many times.
double points_if_large(const LoopNest& stage, AxisSet axes = ~AxisSet{0});

/// The product of the lengths of some axes.
int64_t points_of(std::span<const int64_t> lengths, AxisSet axes);

/// Whether a Reduce combines the lanes of a vector, as in a sum of rows.
bool reduces_lanes(const Stage& stage);

/// How many of a block's threads share each of `rows` that is `vectors` long. It is a power of two.
int threads_for_row(const Block& block, int64_t rows, int64_t vectors);

int lanes_of(const Pipeline& pipeline, const Cluster& cluster);

/// For the tiles of a static cluster, as they stand.
Block choose_block(const Pipeline& pipeline, const Cluster& cluster);

/// One tile of a contraction in shared memory, with all its batch positions:
/// result[rows, columns] += left[k, rows] * right[k, columns].
struct Panels {
  /// Rows and columns are read in vectors of this many.
  static constexpr int kLanes = 4;

  struct Matrix {
    /// For each axis of the stage.
    Strides strides;
    int64_t pitch = 0;
    /// From one batch position to the next.
    int64_t elements = 0;
  };

  /// For each axis of the stage, how much of it is packed at once.
  std::vector<int64_t> lengths;
  int64_t batch = 1;
  /// A thread sums `row_vectors` by `column_vectors` in registers, and the result has
  /// `row_threads` by `column_threads` such parts.
  int row_vectors = 1;
  int column_vectors = 1;
  int64_t row_threads = 1;
  int64_t column_threads = 1;

  Matrix left;
  Matrix right;
  Matrix result;

  int64_t parts() const { return batch * row_threads * column_threads; }
};

/// A symbolic length counts as its bound, which only the reduced axes may lack.
Panels choose_panels(const Stage& stage, DType dtype, const Shape& shape, int threads);

/// The shared memory that a stage needs while it runs: for its operands' panels, for the keys and
/// positions that it sorts, or for the values that its warps pass to each other.
Dim work_bytes(const Stage& stage, DType dtype, const Shape& lengths, const Block& block);

}  // namespace frit::schedule::gpu
