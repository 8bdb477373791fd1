/// How loops over reduced axes are cut into blocks, and how a contraction uses registers and
/// caches.
#pragma once

#include <cstdint>
#include <ranges>
#include <span>
#include <vector>

#include "schedule/ir/cluster.h"
#include "schedule/target.h"

namespace frit::schedule {

/// Cuts nested loops into even blocks of at most `limit` points, and returns a block's length along
/// each. The inner loops stay whole, one is cut, and those outside it advance singly.
///
///   lengths [5, 100, 9], limit 256   ->   [1, 25, 9]
Shape block_lengths(std::span<const Dim> lengths, Dim limit);

/// The lengths of a contraction's tile, with the reduced axes cut to at most `depth` terms.
Shape block_terms(const Stage& stage, const Shape& lengths, int64_t depth);

/// Lays `axes` end to end in the order of the stage's loops, `unit` apart, and returns how many
/// positions that is.
template <typename List, typename Size = List::value_type>
Size flatten(const Stage& stage, AxisSet axes, const List& lengths,
             const std::type_identity_t<Size>& unit, List& strides) {
  Size count = 1;
  for (const int axis : std::views::reverse(stage.loops.order)) {
    if (has(axes, axis)) {
      strides[axis] = count * unit;
      count *= lengths[axis];
    }
  }
  return count;
}

/// Of a contraction's vectors.
int lanes_of(DType dtype, const Target& target);
/// The shape that wastes least at the edges of the result.
RegisterTile choose_register_tile(const Stage& stage, DType dtype, const Target& target);
/// The time for one term of so many rows and columns, in multiplications of a vector.
double products_per_term(const RegisterTile& tile, double rows, double columns);

/// A matrix in scratch, each side of which is several axes of a stage laid end to end.
struct Panel {
  /// For each axis of the stage, and zero for those that it lacks.
  SymbolicStrides strides;
  /// From one row to the next.
  Dim pitch = 0;
  Dim elements = 0;
};

/// One tile of a contraction: result[rows, columns] += left[rows, block] * right[block, columns].
struct ContractBlocks {
  /// For each axis of the stage, how much of it is worked on at once.
  Shape lengths;
  /// These two have no elements if the operand is read in place.
  Panel left;
  Panel right;
  Panel result;
};
ContractBlocks block_contraction(const Stage& stage, DType dtype, const Shape& lengths);

/// At least `elements`, and an odd number of cache lines, so that a column spreads over all sets.
Dim spread_pitch(const Dim& elements, DType dtype);

}  // namespace frit::schedule
