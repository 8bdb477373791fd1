#pragma once

#include "schedule/schedule.h"

namespace frit::schedule {

/// Where a cluster's tiles cut the rows of an online softmax, its maximum and its sums become
/// recurrences. Each is ordinary stages, and a carried copy: m0 and y0 below, which start as -inf
/// and 0.
///
///   m = max over j of x               m = max(m0, max over the tile's j of x)
///   y = sum over j of e * v     ->    y = y0 * exp(m0 - m) + the tile's sum
///   z = log(y)                        m0 = m;  y0 = y;  and after the last tile, z = log(y0)
///
/// What a row adds before it has a maximum is thrown away, and early terms are too large for a
/// while. Both are harmless if v is moderate. A careful run walks the tiles again, with the true
/// maximum and denominators from the start.
void rescale_online_softmax(Schedule& schedule);

}  // namespace frit::schedule
