#pragma once

#include "schedule/stage.h"

namespace frit::schedule::gpu {

/// Frees long scatters from their order, so that all their points can run at once. One that
/// combines does so atomically. One that overwrites first finds the last writer of each element:
///
///   y[index[p], j] = x[p, j]    ->    last[:] = 0
///                                     last[index[p]] = max(last[index[p]], p), atomically
///                                     y[index[p], j] = x[p, j] where last[index[p]] == p
void relax_scatters(Pipeline& pipeline);

}  // namespace frit::schedule::gpu
