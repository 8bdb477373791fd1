/// Gives each value of a graph on a mesh its sharding, and inserts a Copy where a reader needs
/// another. Each op takes the cut that adds the fewest collectives, and then moves the fewest
/// bytes.
///
///   x whole, a split on axis 1, b split on axis 0        h = x @ a     split on axis 1
///   h = x @ a;  y = h @ b                           ->   p = h @ b     partial
///                                                        y = copy p    whole: an all-reduce
#pragma once

#include <span>

#include "graph/ir/graph.h"
#include "graph/sharding/sharding.h"

namespace frit::graph {

struct Placed {
  /// Its shapes are still those of whole values. Every op but Copy takes its operands as they lie.
  Graph graph;
  std::vector<Sharding> shardings;
};

/// `inputs` has the sharding of each input. No output is partial, and a Copy of a partial value
/// makes it whole by adding, in 32 or 64 bits.
Placed place(const Graph& graph, std::span<const Sharding> inputs, int members);

}  // namespace frit::graph
