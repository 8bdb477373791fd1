/// A CPU's tiles: a thread works on each, and its scratch lies in that thread's caches.
#pragma once

#include "schedule/schedule.h"

namespace frit::schedule::cpu {

/// Searches for the tile sizes with the least estimated time, on a nominal number of threads.
void choose_tiles(const Dataflow& flow, Cluster& cluster, const Target& target);

/// Whether the second cache holds too few rows for a contraction to be fast.
bool has_long_rows(const Pipeline& pipeline, const Stage& maximum, const Target& target);

/// Searches again for the real number of threads, leaving the order of every sum as it is.
void fit_to_threads(Schedule& schedule);

/// Gives each tile a layout and a place in the scratch of a thread.
void place_scratch(Schedule& schedule);

}  // namespace frit::schedule::cpu
