#pragma once

#include "schedule/cluster.h"
#include "schedule/dependencies.h"
#include "schedule/target.h"

namespace frit::schedule {

/// Searches for the tile sizes with the least estimated time. Of the axes that members reduce over,
/// it cuts at most one.
void choose_tiles(const Dataflow& flow, Cluster& cluster, const Target& target);

/// Searches again for another number of threads, leaving the order of every sum as it is.
void fit_to_threads(const Dataflow& flow, Cluster& cluster, const Target& target);

/// Gives each tile a layout and a place in the scratch of a thread.
void place_scratch(const Dataflow& flow, Cluster& cluster, const Target& target);

}  // namespace frit::schedule
