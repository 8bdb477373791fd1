/// Fusion is one rule: two clusters become one if the result, tiled as well as it legally can be,
/// is estimated to be faster than the two. tiling/tile_axes.h says what is legal, and each
/// backend's cost.h how fast.
#pragma once

#include "schedule/schedule.h"

namespace frit::schedule {

/// Tries each of the schedule's groups at once. Then it tries producers with their consumers, and
/// stages that read the same data, most bytes first. It records the merges that it refused.
void fuse_clusters(Schedule& schedule);

/// Lets the stages that combine partial results, if there are any, join their consumers.
void fuse_combiners(Schedule& schedule);

}  // namespace frit::schedule
