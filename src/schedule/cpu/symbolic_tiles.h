/// Tiles for a cluster with symbolic extents. Their sizes are expressions, which each run
/// evaluates.
///
/// The search is over rules and not over sizes. A rule gives each axis a limit, and is judged by
/// the static cost model at the pipeline's small, middling and large samples. A static axis takes
/// its limit as its size. A symbolic one is cut evenly into tiles of at most its limit, and:
///
/// - takes the room that the axes inside it leave, so that rows [B, S] with limits [1, 256] are in
///   tiles of [16, 16] where S is 16, and a softmax takes fewer rows the longer they are;
/// - is cut further where there would be too few tasks for the threads.
///
/// Whatever the samples say, a summed axis is cut if a tile spans it and another symbolic axis.
#pragma once

#include <functional>
#include <vector>

#include "schedule/ir/cluster.h"
#include "schedule/ir/dependencies.h"

namespace frit::schedule::cpu {

/// What the search needs to know of a target.
struct SymbolicChoices {
  /// The limits to try for an axis, given as it is in the largest sample, from its whole extent
  /// down.
  std::function<std::vector<int64_t>(const TileAxis&)> sizes_of;
  /// Makes a cost model of a static cluster, which follows later changes to its tiles.
  std::function<std::function<Estimate()>(const Dataflow&, const Cluster&)> model_of;
  /// A reduction is cut into chunks until there are this many tasks.
  int64_t most_chunks = 0;
  int threads = 1;
};

void search_symbolic_tiles(const Dataflow& flow, Cluster& cluster, const SymbolicChoices& choices);

}  // namespace frit::schedule::cpu
