#pragma once

#include <span>
#include <vector>

#include "schedule/attention/masked_values.h"
#include "schedule/ir/cluster.h"
#include "schedule/target.h"

namespace frit::schedule {

/// Ends a reduced axis where a mask of positions leaves only the reduction's identity, and so too
/// the axes of the tiles that nothing then reads further. A sequential cluster skips the tiles that
/// would add only such terms, and that is all that a GPU does. Zero times NaN is no identity, so it
/// adds to `tests` whatever must be false for the skipping to be right.
///
///   s[i, j] = sum over d of q[i, d] * k[j, d]      j ends at the tile's last i
///   e[i, j] = exp(where(j <= i, s[i, j], -inf))    the same
///   y[i, d] = sum over j of e[i, j] * v[j, d]      the same, if all of v is finite
void skip_masked(const Pipeline& pipeline, Cluster& cluster, const MaskedResults& masked,
                 std::span<const OnlineSoftmax> softmaxes, const Target& target,
                 std::vector<LoopNest>& tests);

}  // namespace frit::schedule
