/// From a graph to the clusters, loops and memory of its kernels, by a table of passes.
#pragma once

#include <functional>
#include <string_view>
#include <vector>

#include "graph/ir/graph.h"
#include "schedule/ir/cluster.h"
#include "schedule/ir/pipeline.h"
#include "schedule/ir/plan.h"
#include "schedule/target.h"

namespace frit::schedule {

/// The passes fill it in from top to bottom.
struct Schedule {
  Target target;
  /// Without it, each primitive but the views is a cluster of its own.
  bool fuse = true;
  /// After the rewrites. Stages and values name its instructions.
  graph::Graph graph;
  Pipeline pipeline;
  /// Sets of stages that gain by being in one cluster, though no two of them may.
  std::vector<std::vector<int>> groups;
  /// In the order in which they run. Their members, end to end, are the pipeline's order.
  std::vector<Cluster> clusters;
  std::vector<Refusal> refusals;
  BufferPlan plan;
};

struct Pass {
  std::string_view name;
  void (*run)(Schedule& schedule);
  bool needs_fusion = false;
};

/// Sees the schedule as a pass has left it.
using PassObserver = std::function<void(const Pass&, const Schedule&)>;

/// Runs the target's passes.
Schedule make_schedule(const graph::Graph& graph, const Target& target, bool fuse,
                       const PassObserver& observe = nullptr);

}  // namespace frit::schedule
