#pragma once

#include <vector>

#include "fuzz/graphs/case.h"

namespace frit::test {

/// Compiles the case for caches so small that even a small graph is tiled, blocked and prefetched.
/// Then it runs each task alone, in a shuffled order, on scratch that is full of NaN and ends at a
/// page that cannot be touched. Returns the results in memory.
std::vector<graph::NodeRef> run_on_small_machine(const Case& test);

}  // namespace frit::test
