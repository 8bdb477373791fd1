#pragma once

#include "schedule/ir/cluster.h"
#include "schedule/ir/dependencies.h"
#include "schedule/target.h"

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

/// Searches for the tile sizes with the least estimated time.
void choose_tiles(const Dataflow& flow, Cluster& cluster, const Target& target);

/// Searches again for another number of threads, leaving the order of every sum as it is.
void fit_to_threads(const Dataflow& flow, Cluster& cluster, const Target& target);

/// What a member keeps in scratch: its tile, and what it needs only while it runs.
struct ScratchNeeds {
  Layout tile_layout = {};
  Dim tile_bytes = 0;
  Dim work_bytes = 0;
};
using ScratchRule = std::function<ScratchNeeds(const Member&, const Stage&, const Shape& lengths)>;
/// Places those needs, sharing bytes between those that are never live together.
void assign_scratch(const Dataflow& flow, Cluster& cluster, const ScratchRule& rule);

/// Gives each tile a layout and a place in the scratch of a thread.
void place_scratch(const Dataflow& flow, Cluster& cluster);

}  // namespace frit::schedule
