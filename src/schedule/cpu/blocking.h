/// How a contraction uses registers and caches.
#pragma once

#include <cstdint>

#include "schedule/ir/cluster.h"
#include "schedule/target.h"

namespace frit::schedule::cpu {

/// Of a contraction's vectors.
int lanes_of(DType dtype, const Target& target);
/// So few rows take one or two register tiles, and so gain nothing from a copy of the other
/// operand.
inline int few_rows(const Target& target) { return target.vector_registers * 3 / 8; }
/// The shape that wastes least at the edges of the result.
RegisterTile choose_register_tile(const Stage& stage, DType dtype, const Target& target);
/// The time for one position of K, over so many rows and columns, in multiplications of a vector.
double products_per_k(const RegisterTile& tile, double rows, double columns);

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
Dim odd_pitch(const Dim& elements, DType dtype);

}  // namespace frit::schedule::cpu
