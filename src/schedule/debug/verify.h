#pragma once

#include "schedule/schedule.h"

namespace frit::schedule {

/// Checks the invariants of all that a schedule holds so far. It throws an InternalError that names
/// the pass, which must be the last to have run.
void verify(const Pass& pass, const Schedule& schedule);

}  // namespace frit::schedule
