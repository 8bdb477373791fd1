/// What one member computes of a placed graph, between two rounds of collectives.
#pragma once

#include <span>

#include "graph/sharding/collective.h"
#include "graph/sharding/placement.h"

namespace frit::graph {

bool is_collective(const Placed& placed, int position);
Collective collective_at(const Placed& placed, int position);
/// Whether the pieces that a member receives are its row-major part as they lie.
bool arrives_in_order(const Collective& collective);

struct Step {
  int position = 0;
  /// Its value is in memory, or for a collective the pieces that have arrived.
  bool is_input = false;
};

struct Root {
  int position = 0;
  int slot = 0;
  /// It stands for the pieces that this collective is to send.
  bool departs = false;
};

/// Its inputs are those among the steps and then the member's number, and its outputs the roots.
/// Members whose parts have equal shapes get the same kernels.
Graph graph_of_member(const Placed& placed, std::span<const Step> steps,
                      std::span<const Root> roots, int member);

}  // namespace frit::graph
