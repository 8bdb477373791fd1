#pragma once

#include "graph/ir/graph.h"

namespace frit::schedule::gpu {

/// One block walks a scan or a sort, so a long one would leave the other multiprocessors idle. This
/// restates it over chunks, in a decomposed graph.
///
///   scan(x)  ->  the scan within each chunk, joined to the scan of the totals of those before
///   sort(x)  ->  each chunk is sorted, and a key's place is the sum of its places in all of them
graph::Graph split_long_axes(const graph::Graph& graph);

}  // namespace frit::schedule::gpu
