/// How loops over reduced axes are cut into blocks, and how a contraction uses registers and
/// caches.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "schedule/cluster.h"
#include "schedule/target.h"

namespace frit::schedule {

/// Cuts nested loops into even blocks of at most `limit` points, and returns a block's length along
/// each. The inner loops stay whole, one is cut, and those outside it advance singly.
///
///   lengths [5, 100, 9], limit 256   ->   [1, 25, 9]
std::vector<int64_t> block_lengths(std::span<const int64_t> lengths, int64_t limit);

/// The part of a contraction's result that is held in registers: `rows` by `vectors` of `lanes`.
struct RegisterTile {
  int rows = 1;
  int vectors = 1;
  int lanes = 1;
  /// How many terms are added between loading the tile and storing it.
  int64_t depth = 1;

  int columns() const { return vectors * lanes; }
};
RegisterTile register_tile(DType dtype, const Target& target);

/// A matrix in scratch, each side of which is several axes of a stage laid end to end.
struct Panel {
  /// For each axis of the stage, and zero for those that it lacks.
  Strides strides;
  /// From one row to the next.
  int64_t pitch = 0;
  /// With the padding that whole register tiles need.
  int64_t rows = 0;
  int64_t elements = 0;
};

/// One tile of a contraction: result[rows, columns] += left[rows, block] * right[block, columns].
struct ContractBlocks {
  RegisterTile tile;
  /// For each axis of the stage, how much of it is packed at once.
  std::vector<int64_t> lengths;
  Panel left;
  Panel right;
  Panel result;
};
ContractBlocks block_contraction(const Stage& stage, DType dtype, std::span<const int64_t> lengths,
                                 const Target& target);

/// At least `elements`, and an odd number of cache lines, so that a column spreads over all sets.
int64_t spread_pitch(int64_t elements, DType dtype);

}  // namespace frit::schedule
