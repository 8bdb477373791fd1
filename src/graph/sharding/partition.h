/// Turns a graph on a mesh into ordinary graphs for each member, with collectives between them.
///
/// Everything is computed as late as it can be. So a training step is one graph, which fuses as on
/// one device, followed by the all-reduces of all its gradients.
#pragma once

#include <span>

#include "graph/ir/graph.h"
#include "graph/sharding/collective.h"

namespace frit::graph {

/// Values pass between phases in numbered slots, each with memory on every member. The first are
/// the graph's inputs, and the next holds the member's number, as an int64 in the host's memory.
struct Phase {
  /// These come first. Each replaces what its slot holds.
  std::vector<std::pair<int, Collective>> collectives;
  /// For each member in this process. Their inputs are row-major.
  std::vector<Graph> graphs;
  std::vector<int> inputs;
  std::vector<int> outputs;
  /// The inputs that nothing reads later.
  std::vector<int> spent;
};

struct Partition {
  struct Result {
    int slot = 0;
    DType dtype = DType::Float32;
    Shape shape;
    Sharding sharding;
    /// Whether it depends on an index that is checked.
    bool may_be_spoiled = false;
  };
  std::vector<Phase> phases;
  std::vector<Result> results;
  int slots = 0;
  /// Whether some members may meet a bad index that others do not.
  bool may_fail_apart = false;
};

Partition partition(const Graph& graph, std::span<const Sharding> inputs, const Members& members);

}  // namespace frit::graph
