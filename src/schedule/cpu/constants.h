/// Stages that give the same value in every run, and so need to run only once.
#pragma once
#include "schedule/schedule.h"

namespace frit::schedule::cpu {

/// Whether the stage loads something, and only constants, at places that depend on no symbol.
bool is_constant(const Pipeline& pipeline, const LoopNest& stage);

/// Marks the constant inputs, and the values of such stages, unless they are results or something
/// overwrites them. Each is then a kernel of its own, whose value outlives the run.
void mark_constants(Schedule& schedule);

}  // namespace frit::schedule::cpu
