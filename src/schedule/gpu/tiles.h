/// A GPU's tiles: a block of threads works on each, and its scratch is shared memory.
#pragma once

#include "schedule/schedule.h"

namespace frit::schedule::gpu {

/// Sets the sizes of the tiles, the block and the estimate, whose workers are the grid's blocks.
void choose_tiles(const Dataflow& flow, Cluster& cluster, const Target& target);

/// Without the tensor cores a fused kernel is slower than the library, so a softmax is then online
/// only where its scores would fill the cache several times, and so may not fit the memory either.
bool has_long_rows(const Pipeline& pipeline, const Stage& maximum, const Target& target);

/// Scratch that shared memory cannot hold goes to the arena, for as many blocks as can run at once.
void place_scratch(Schedule& schedule);

}  // namespace frit::schedule::gpu
