#include "schedule/schedule.h"

#include <algorithm>
#include <utility>

#include "graph/rewrite/rewrite.h"
#include "schedule/attention/online_softmax.h"
#include "schedule/attention/recomputing.h"
#include "schedule/attention/rescaling.h"
#include "schedule/attention/shortcuts.h"
#include "schedule/cpu/constants.h"
#include "schedule/cpu/loops.h"
#include "schedule/cpu/packing.h"
#include "schedule/cpu/tiles.h"
#include "schedule/fusion/fusion.h"
#include "schedule/gpu/library.h"
#include "schedule/gpu/long_axes.h"
#include "schedule/gpu/loops.h"
#include "schedule/gpu/scatters.h"
#include "schedule/gpu/staging.h"
#include "schedule/gpu/tiles.h"
#include "schedule/layout/layout_choice.h"
#include "schedule/lower/decompose.h"
#include "schedule/lower/lower.h"
#include "schedule/memory/cluster_order.h"
#include "schedule/memory/graph_order.h"
#include "schedule/memory/in_place.h"
#include "schedule/tiling/accumulators.h"

namespace frit::schedule {
namespace {

/// Merges and the chunks of reductions decide how sums are ordered. They are chosen for this many
/// threads whatever the machine has, so that results do not change with the number of threads.
constexpr int kNominalThreads = 4;

using Groups = std::vector<std::vector<int>>;

/// Returns the sets of stages that are meant to be one cluster each.
Groups make_stages(Schedule& schedule, bool fuse) {
  const Target& target = schedule.target;
  Pipeline& pipeline = schedule.pipeline = lower(schedule.graph, target, fuse);
  run_in_place(pipeline, schedule.graph);
  Groups groups = fuse && !target.gpu ? recompute_huge_values(pipeline) : Groups();
  mark_constants(pipeline);
  choose_layouts(pipeline, target);
  if (target.gpu) {
    gpu::choose_library_calls(pipeline, target, fuse);
    gpu::relax_scatters(pipeline, *target.gpu);
  }
  for (const int stage : pipeline.order) {
    choose_loops(pipeline, stage, target);
  }
  if (fuse && target.gpu) {
    gpu::separate_transposes(pipeline);
  } else if (fuse) {
    pack_constants(pipeline, target);
    separate_steps(pipeline, target);
  }
  mark_constants(pipeline);
  std::ranges::copy(stages_of_streams(pipeline, target), std::back_inserter(groups));
  return groups;
}

void make_clusters(Schedule& schedule, Groups groups, bool fuse) {
  Target nominal = schedule.target;
  nominal.threads = kNominalThreads;
  schedule.clusters = single_clusters(Dataflow(schedule.pipeline), nominal);
  // The second round lets the stages that combine partial results join their consumers.
  for (int round = 0; round < 2; ++round) {
    if (fuse) {
      schedule.refusals = merge_clusters(Dataflow(schedule.pipeline), nominal, schedule.clusters,
                                         std::exchange(groups, {}));
    }
    if (!split_accumulators(schedule.pipeline, schedule.clusters, nominal)) {
      break;
    }
  }
  if (fuse) {
    take_shortcuts(schedule.pipeline, schedule.clusters, nominal);
    split_accumulators(schedule.pipeline, schedule.clusters, nominal);
    pack_ahead(schedule.pipeline, schedule.clusters, nominal);
  }
  const Dataflow flow(schedule.pipeline);
  delay_growth(flow, schedule.clusters);
  if (!schedule.target.gpu) {
    for (Cluster& cluster : schedule.clusters) {
      fit_to_threads(flow, cluster, schedule.target);
    }
  }
  rescale_streams(schedule.pipeline, schedule.clusters, nominal);
}

}  // namespace

Schedule make_schedule(const graph::Graph& graph, const Target& target, bool fuse) {
  Schedule schedule{.target = target, .graph = decompose(graph::simplify(graph))};
  if (target.gpu) {
    schedule.graph = gpu::split_long_axes(schedule.graph);
  }
  schedule.graph = choose_order(std::move(schedule.graph));
  make_clusters(schedule, make_stages(schedule, fuse), fuse);
  gpu::stage_rereads(schedule.pipeline, schedule.clusters);
  const Dataflow flow(schedule.pipeline);
  for (Cluster& cluster : schedule.clusters) {
    if (target.gpu) {
      gpu::place_scratch(flow, cluster, *target.gpu);
    } else {
      place_scratch(flow, cluster);
    }
  }
  schedule.plan = plan_buffers(flow, schedule.clusters, schedule.graph);
  return schedule;
}

}  // namespace frit::schedule
