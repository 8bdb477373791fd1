/// The search for the sizes of a static cluster's tiles, by a backend's cost model.
#pragma once

#include <functional>
#include <vector>

#include "schedule/ir/cluster.h"

namespace frit::schedule {

/// What a search for tiles needs to know of a target.
struct TileChoices {
  /// The sizes to try for an axis, from its whole extent down.
  std::function<std::vector<int64_t>(const TileAxis&)> sizes_of;
  /// Of the cluster as it then stands.
  std::function<Estimate()> estimate;
  /// A reduction is cut into chunks until there are this many tasks.
  int64_t most_chunks = 0;
  bool may_be_sequential = false;
};
void search_tiles(Cluster& cluster, const TileChoices& choices);

}  // namespace frit::schedule
