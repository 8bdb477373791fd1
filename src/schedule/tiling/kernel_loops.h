#pragma once

#include "schedule/schedule.h"

namespace frit::schedule {

/// Gives each member a section, and chooses the loops that no stage stands for: those that report
/// bad indices, start a carried value, or copy a contraction's tile to its slot.
void choose_kernel_loops(Schedule& schedule);

}  // namespace frit::schedule
