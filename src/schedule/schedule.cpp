#include "schedule/schedule.h"

#include "graph/rewrite.h"
#include "schedule/accumulators.h"
#include "schedule/decompose.h"
#include "schedule/fusion.h"
#include "schedule/in_place.h"
#include "schedule/layout_choice.h"
#include "schedule/loops.h"
#include "schedule/lower.h"
#include "schedule/refine.h"
#include "schedule/tiling.h"

namespace frit::schedule {
namespace {

/// Merges and the chunks of reductions decide how sums are ordered. They are chosen for this many
/// threads whatever the machine has, so that results do not change with the number of threads.
constexpr int kNominalThreads = 4;

Pipeline make_stages(const graph::Graph& graph, const Target& target, bool fuse) {
  Pipeline pipeline = lower(graph, fuse);
  run_in_place(pipeline, graph);
  choose_layouts(pipeline, target);
  refine_axes(pipeline);
  for (const int stage : pipeline.order) {
    choose_loops(pipeline, stage, target);
  }
  if (fuse) {
    separate_transposes(pipeline, target);
  }
  return pipeline;
}

void make_clusters(Schedule& schedule, bool fuse) {
  Target nominal = schedule.target;
  nominal.threads = kNominalThreads;
  schedule.clusters = single_clusters(Dataflow(schedule.pipeline), nominal);
  // The second round lets the stages that combine partial results join their consumers.
  for (int round = 0; round < 2; ++round) {
    if (fuse) {
      schedule.refusals = merge_clusters(Dataflow(schedule.pipeline), nominal, schedule.clusters);
    }
    if (!split_accumulators(schedule.pipeline, schedule.clusters, nominal)) {
      return;
    }
  }
}

}  // namespace

Schedule make_schedule(const graph::Graph& graph, const Target& target, bool fuse) {
  Schedule schedule{.target = target, .graph = decompose(graph::simplify(graph))};
  schedule.pipeline = make_stages(schedule.graph, target, fuse);
  make_clusters(schedule, fuse);
  const Dataflow flow(schedule.pipeline);
  for (Cluster& cluster : schedule.clusters) {
    fit_to_threads(flow, cluster, target);
    place_scratch(flow, cluster, target);
  }
  schedule.plan = plan_buffers(flow, schedule.clusters, schedule.graph);
  return schedule;
}

}  // namespace frit::schedule
