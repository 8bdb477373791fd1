/// The right operand of a contraction is packed by each tile, unless [stages](packed_operand.h) do
/// so ahead of it.
#pragma once

#include "schedule/schedule.h"

namespace frit::schedule::cpu {

/// Gives each constant right operand such stages, which then run only once.
void pack_constants(Schedule& schedule);

/// Whether the member's operand would be packed ahead if a tile had few enough rows. It must not
/// come from the cluster itself.
bool may_pack_ahead(const Pipeline& pipeline, const Cluster& cluster, const Member& member);
/// Whether so many rows are that few.
bool pays_to_pack_ahead(const Stage& stage, double rows_in_a_tile);
/// Does so, in a new cluster for each.
void pack_ahead(Schedule& schedule);

/// Chooses the loops by which each tile packs the operands that it cannot read in place. K axes
/// that are contiguous become one, which is long enough to transpose in registers.
void plan_packing(Schedule& schedule);

}  // namespace frit::schedule::cpu
