#pragma once

#include "schedule/schedule.h"

namespace frit::schedule {

/// Gives each value that is not elided a slot, and places the temporaries and the scratch in one
/// arena. An output takes over the memory of a donated input, where it is written in step with the
/// last reads of that input.
void plan_buffers(Schedule& schedule);

}  // namespace frit::schedule
