/// How a contraction meets its operands. The left one gives single elements, from wherever they
/// lie. The right one gives whole vectors along the columns, so it is packed unless it has them.
#pragma once

#include "schedule/ir/pipeline.h"
#include "schedule/target.h"

namespace frit::schedule::cpu {

void choose_sides(const Pipeline& pipeline, Stage& stage, int wanted, const Target& target);
void plan_contraction(const Pipeline& pipeline, Stage& stage, const Target& target);

/// Whether no vector straddles two runs of the innermost column axis.
bool has_whole_vectors(const Stage& stage, int lanes);
bool has_constant_right(const Pipeline& pipeline, const Stage& stage);
/// In which a register tile adds up a block. It follows the left operand's slot, if that is read in
/// place, and so never depends on the size of a tile.
std::vector<int> order_of_k(const Pipeline& pipeline, const Stage& stage);

/// The load of an operand that needs no arithmetic, but for widening a 16-bit float. Else null.
const Expr* plain_load(const Stage& stage, int side);

}  // namespace frit::schedule::cpu
