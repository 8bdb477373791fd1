#include "schedule/attention/shortcuts.h"

#include <algorithm>
#include <utility>

#include "schedule/attention/assumptions.h"
#include "schedule/attention/faint_weights.h"
#include "schedule/attention/online_softmax.h"
#include "schedule/attention/skipping.h"
#include "schedule/backend.h"
#include "schedule/fusion/clusters.h"
#include "schedule/layout/loop_order.h"
#include "schedule/tiling/accumulators.h"

namespace frit::schedule {
namespace {

/// An online softmax whose factors cannot be tested is careful in every run.
void add_tests_of_rescaling(const Pipeline& pipeline, const Cluster& cluster,
                            const OnlineSoftmax& softmax, std::vector<LoopNest>& tests) {
  std::vector<Assumption> assumptions;
  for (const OnlineSoftmax::Sum& sum : softmax.sums) {
    for (const auto& [stage, step, op] : sum.factors) {
      if (op != graph::Op::Select && op != graph::Op::Cast) {
        assumptions.push_back(moderate(stage, step, op == graph::Op::Div));
      }
    }
  }
  if (!add_tests(pipeline, cluster, assumptions, tests)) {
    tests = {LoopNest()};
    tests[0].results = {tests[0].body.constant(true, DType::Bool)};
  }
}

/// Returns whether it has put any tests before the cluster.
bool take_in(Pipeline& pipeline, Cluster& cluster, const MaskedResults& masked,
             const Target& target) {
  const std::vector<OnlineSoftmax> softmaxes = follow_maxima(pipeline, cluster.stages());
  const int last = cluster.members.back().stage;
  const size_t stages_before = pipeline.order().size();
  const auto add_any = [&](std::vector<LoopNest> tests, int failed = kAbsent) {
    for (LoopNest& test : tests) {
      const int added = insert_any(pipeline, cluster.members[0].stage, std::move(test),
                                   pipeline.result_of(last).instruction, failed);
      choose_loops(pipeline, added, target);
      failed = pipeline.stage(added).value;
    }
    return failed;
  };

  std::vector<LoopNest> tests;
  skip_masked(pipeline, cluster, masked, softmaxes, target, tests);
  if (cluster.softmax && cluster.is_online()) {
    add_tests_of_rescaling(pipeline, cluster, *cluster.softmax, tests);
  }
  const int careful_if = add_any(std::move(tests), pipeline.stage(last).careful_if);
  std::vector<int> too_wide;
  too_wide.reserve(softmaxes.size());
  for (const OnlineSoftmax& softmax : softmaxes) {
    too_wide.push_back(backend_of(target).has_slow_subnormals
                           ? add_any(tests_for_faint_weights(pipeline, cluster, softmax))
                           : kAbsent);
  }
  for (size_t n = 0; n < softmaxes.size(); ++n) {
    if (too_wide[n] != kAbsent) {
      drop_faint_weights(pipeline, softmaxes[n], too_wide[n]);
    }
  }
  pipeline.edit_stage(last).careful_if = careful_if;
  return pipeline.order().size() != stages_before;
}

}  // namespace

void take_shortcuts(Schedule& schedule) {
  Pipeline& pipeline = schedule.pipeline;
  const MaskedResults masked = masked_results(pipeline);
  std::vector<int> changed;
  for (Cluster& cluster : schedule.clusters) {
    if (!pipeline.result_of(cluster.members[0].stage).is_constant &&
        take_in(pipeline, cluster, masked, schedule.target)) {
      std::ranges::copy(cluster.stages(), std::back_inserter(changed));
    }
  }
  // Only now, since assumptions name steps by their places.
  for (const int id : changed) {
    pipeline.edit_stage(id).tidy_body();
  }
  // A test is a reduction, which may be split like any other.
  cluster_new_stages(schedule);
  split_accumulators(schedule);
}

}  // namespace frit::schedule
