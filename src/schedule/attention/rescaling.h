#pragma once

#include <span>

#include "schedule/ir/cluster.h"
#include "schedule/target.h"

namespace frit::schedule {

/// Where a cluster's tiles cut the rows of a stream, its peak and its sums become recurrences. Each
/// is ordinary stages, and a carried copy: m0 and y0 below, which start as -inf and 0.
///
///   m = max over j of x               m = max(m0, max over the tile's j of x)
///   y = sum over j of e * v     ->    y = y0 * exp(m0 - m) + the tile's sum
///   z = log(y)                        m0 = m;  y0 = y;  and after the last tile, z = log(y)
///
/// What a row adds before it has a peak is thrown away, and early terms are too large for a while.
/// Both are harmless if v is moderate. A careful run walks the tiles again, with the true peak and
/// totals from the start.
void rescale_streams(Pipeline& pipeline, std::span<Cluster> clusters, const Target& target);

}  // namespace frit::schedule
