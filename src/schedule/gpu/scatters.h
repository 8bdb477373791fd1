#pragma once

#include "schedule/schedule.h"

namespace frit::schedule::gpu {

/// Frees long scatters from their order, so that all their points can run at once. One that
/// combines does so atomically. One that overwrites first finds the last writer of each element:
///
///   y[index[p], j] = x[p, j]    ->    last[:] = 0
///                                     last[index[p]] = max(last[index[p]], p), atomically
///                                     y[index[p], j] = x[p, j] where last[index[p]] == p
///
/// On a deterministic target, one that combines floats keeps its order.
void relax_scatters(Schedule& schedule);

}  // namespace frit::schedule::gpu
