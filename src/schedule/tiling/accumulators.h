#pragma once

#include "schedule/schedule.h"

namespace frit::schedule {

/// Where a cluster's tiles cut an axis that a member reduces over, that member carries a partial
/// result through the tiles of each chunk, and a new cluster combines those in order. The chunks do
/// not depend on the number of threads, so neither does the result.
///
///   s[j] = sum over i of x[i, j]   ->   p[j, c] = sum over the i of chunk c of x[i, j]
///                                       s[j]    = sum over c of p[j, c]
void split_accumulators(Schedule& schedule);

}  // namespace frit::schedule
