/// The right operand of a contraction is packed by each tile, unless a stage does so ahead of it.
/// The vectors of some columns then lie one after another along K.
///
///   y[i, j] = sum over k of x[i, k] * w[j, k]
///     ->   p[b, k, l] = w[b*16 + l, k];   y[i, j] = sum over k of x[i, k] * p[j / 16, k, j % 16]
#pragma once

#include "schedule/schedule.h"

namespace frit::schedule::cpu {

/// Gives each constant right operand such a stage, which then runs only once.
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
