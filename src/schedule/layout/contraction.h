/// How a contraction meets its operands. The left one gives single elements, from wherever they
/// lie. The right one gives whole vectors along the columns, so it is packed unless it has them.
#pragma once

#include "schedule/ir/stage.h"
#include "schedule/target.h"

namespace frit::schedule {

/// Batch axes, rows, columns, reduced axes.
std::vector<int> contract_order(const Stage& stage);

/// The loops of a Contract, with its sides as they stand.
Loops contract_loops(const Pipeline& pipeline, const Stage& stage, const Target& target);

/// Whether no vector straddles two runs of the innermost column axis.
bool has_whole_vectors(const Stage& stage, int lanes);
bool has_constant_right(const Pipeline& pipeline, const Stage& stage);
/// In which a register tile adds up a block. It follows the left operand's slot, if that is read in
/// place, and so never depends on the size of a tile.
std::vector<int> order_of_terms(const Pipeline& pipeline, const Stage& stage);

/// The load of an operand that needs no arithmetic, but for widening a 16-bit float. Else null.
const Expr* plain_load(const Stage& stage, int side);

/// `axes` by falling stride in an address.
std::vector<int> axes_by_stride(const Stage& stage, AxisSet axes, const Index& address);

/// Makes the operand the right one for which that costs less. `wanted` is the axis along which the
/// readers of the result would like it to be contiguous, or kAbsent.
void choose_sides(const Pipeline& pipeline, Stage& stage, int wanted, const Target& target);

}  // namespace frit::schedule
