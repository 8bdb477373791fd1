#pragma once

#include <vector>

#include "schedule/ir/cluster.h"
#include "schedule/target.h"

namespace frit::schedule {

/// Where a cluster's tiles cut an axis that a member reduces over, that member carries a partial
/// result through the tiles of each chunk, and a new cluster combines those in order. The chunks do
/// not depend on the number of threads, so neither does the result. Returns whether there was any.
///
///   s[j] = sum over i of x[i, j]   ->   p[j, c] = sum over the i of chunk c of x[i, j]
///                                       s[j]    = sum over c of p[j, c]
bool split_accumulators(Pipeline& pipeline, std::vector<Cluster>& clusters, const Target& target);

}  // namespace frit::schedule
