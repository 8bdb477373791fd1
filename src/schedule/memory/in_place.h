/// Lets stages overwrite memory that nothing will read again.
#pragma once
#include "schedule/schedule.h"

namespace frit::schedule {

/// Drops the copy that a scatter makes of its base, where the base is a temporary, a donated input
/// or the target of a store, and its other readers can run first. Then it aims each store at its
/// target, by way of a new value if the store would overwrite what is still to be read.
/// Whatever writes a target waits for every check, and is cancelled if one has failed.
///
///   v0 = copy of cache;  v1 = v0 with row t replaced;  store v1 to cache
///     ->   v1 = cache with row t replaced, in the same memory
void run_in_place(Schedule& schedule);

}  // namespace frit::schedule
