/// A GPU's tiles: a block of threads works on each, and its scratch is shared memory.
#pragma once

#include "schedule/cpu/tiles.h"
#include "schedule/ir/cluster.h"
#include "schedule/ir/dependencies.h"
#include "schedule/target.h"

namespace frit::schedule::gpu {

/// Sets the sizes of the tiles, the block and the estimate, whose workers are the grid's blocks.
void choose_tiles(const Dataflow& flow, Cluster& cluster, const Gpu& gpu);

/// Scratch that shared memory cannot hold goes to the arena, for as many blocks as can run at once.
void place_scratch(const Dataflow& flow, Cluster& cluster, const Gpu& gpu);

}  // namespace frit::schedule::gpu
