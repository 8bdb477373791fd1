/// What the contractions of both backends have in common.
#pragma once

#include <vector>

#include "schedule/ir/pipeline.h"
#include "schedule/target.h"

namespace frit::schedule {

/// Batch axes, rows, columns, K.
std::vector<int> contract_order(const LoopNest& nest);

void swap_sides(LoopNest& nest);

/// For one element of an operand, into a panel whose rows are `outer` and whose columns are
/// `inner`.
double packing_cost(const Pipeline& pipeline, const LoopNest& operand, AxisSet outer, AxisSet inner,
                    const Target& target);

}  // namespace frit::schedule
