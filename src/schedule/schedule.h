#pragma once

#include <string>
#include <vector>

#include "graph/ir/graph.h"
#include "schedule/ir/cluster.h"
#include "schedule/memory/plan.h"
#include "schedule/target.h"

namespace frit::schedule {

struct Schedule {
  Target target;
  /// After the rewrites. Stages and values name its instructions.
  graph::Graph graph;
  Pipeline pipeline;
  /// In the order in which they run.
  std::vector<Cluster> clusters;
  std::vector<Refusal> refusals;
  BufferPlan plan;
};

/// Runs every pass. Without `fuse`, each primitive but the views is a cluster of its own.
Schedule make_schedule(const graph::Graph& graph, const Target& target, bool fuse);

/// An instruction whose value never has a buffer of its own.
struct Elision {
  int instruction = kAbsent;
  /// "inlined", "tile" or "accumulator".
  std::string_view home;
  /// The value that it was fused into.
  int root = kAbsent;
  int cluster = kAbsent;
};
std::vector<Elision> elisions_of(const Schedule& schedule);

/// The clusters with their stages and tiles, and the merges that were refused. `with_steps` adds
/// each stage's body and dependencies.
std::string describe_clusters(const Schedule& schedule, bool with_steps = false);
/// The slots, the elisions and the arena.
std::string describe_plan(const Schedule& schedule);

}  // namespace frit::schedule
