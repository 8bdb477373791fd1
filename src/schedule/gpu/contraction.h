/// A block packs both operands of a contraction into panels in shared memory.
#pragma once

#include "schedule/schedule.h"

namespace frit::schedule::gpu {

/// Either side packs as cheaply as the other, so only a layout that the result must have counts.
void choose_sides(const Pipeline& pipeline, Stage& stage, int wanted, const Target& target);
void plan_contraction(const Pipeline& pipeline, Stage& stage, const Target& target);

/// Chooses the loops that fill the panels. They walk the operands' own memory in order.
void plan_packing(Schedule& schedule);

}  // namespace frit::schedule::gpu
