/// Stages that give the same value in every run, and so need to run only once.
#pragma once

#include "schedule/ir/stage.h"

namespace frit::schedule {

/// Whether the stage loads something, and only constants, at places that depend on no symbol.
bool is_constant(const Pipeline& pipeline, const Stage& stage);

/// Marks the values of such stages, unless they are results or something overwrites them. Each is
/// then a kernel of its own, whose value outlives the run.
void mark_constants(Pipeline& pipeline);

}  // namespace frit::schedule
