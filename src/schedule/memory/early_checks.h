#pragma once

#include "schedule/ir/pipeline.h"

namespace frit::schedule {

/// A run that fails a check must leave the caller's memory as it was. So in a pipeline with stores,
/// every check moves to a stage of its own, and those run as early as they can. Returns the value
/// that says whether any failed, or kAbsent if nothing need wait for one.
///
///   v0 = cache with row t replaced          v2 = whether t is out of range
///   v1 = w[i]                         ->    v3 = whether some i is, or v2
///   store v0 to cache                       v0 = ...;  v1 = ...;  store v0 to cache
int check_before_stores(Pipeline& pipeline);

}  // namespace frit::schedule
