#pragma once

#include <span>

#include "schedule/cluster.h"
#include "schedule/target.h"

namespace frit::schedule {

/// Ends a reduced axis where a mask of positions leaves only the reduction's identity, and so too
/// the axes of the tiles that nothing then reads further. A skipped term counts as zero even if its
/// other factor is not finite. A sequential cluster skips the tiles that would add only such terms,
/// and that is all that a GPU does.
///
///   s[i, j] = sum over d of q[i, d] * k[j, d]      j ends at the tile's last i
///   e[i, j] = exp(where(j <= i, s[i, j], -inf))    the same
///   y[i, d] = sum over j of e[i, j] * v[j, d]      the same
void skip_masked(const Pipeline& pipeline, std::span<Cluster> clusters, const Target& target);

}  // namespace frit::schedule
