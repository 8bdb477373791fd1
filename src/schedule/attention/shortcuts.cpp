#include "schedule/attention/shortcuts.h"

#include <algorithm>
#include <utility>

#include "schedule/attention/assumptions.h"
#include "schedule/attention/faint_weights.h"
#include "schedule/attention/skipping.h"
#include "schedule/cpu/loops.h"
#include "schedule/fusion/fusion.h"

namespace frit::schedule {
namespace {

/// A stream whose factors cannot be tested is careful in every run.
void add_tests_of_stream(const Pipeline& pipeline, const Cluster& cluster, const Stream& stream,
                         std::vector<Stage>& tests) {
  std::vector<Assumption> assumptions;
  for (const Stream::Sum& sum : stream.sums) {
    for (const auto& [stage, step, op] : sum.factors) {
      if (op != graph::Op::Select) {
        assumptions.push_back(moderate(stage, step, op == graph::Op::Div));
      }
    }
  }
  if (!add_tests(pipeline, cluster, assumptions, tests)) {
    tests = {Stage()};
    tests[0].results = {tests[0].body.constant(true, DType::Bool)};
  }
}

/// Returns the stages that must run before the cluster.
std::vector<int> take_in(Pipeline& pipeline, Cluster& cluster, const MaskedResults& masked,
                         const Target& target) {
  const std::vector<Stream> softmaxes = follow_peaks(pipeline, cluster.stages());
  const int last = cluster.members.back().stage;
  std::vector<int> added;
  const auto add_any = [&](std::vector<Stage> tests) {
    int failed = kAbsent;
    for (Stage& test : tests) {
      const int instruction = pipeline.values[pipeline.stages[last].value].instruction;
      added.push_back(pipeline.add_any(std::move(test), instruction, failed));
      choose_loops(pipeline, added.back(), target);
      failed = pipeline.stages.back().value;
    }
    return failed;
  };

  std::vector<Stage> tests;
  skip_masked(pipeline, cluster, masked, softmaxes, target, tests);
  if (cluster.stream && cluster.is_streaming()) {
    add_tests_of_stream(pipeline, cluster, *cluster.stream, tests);
  }
  const int careful_if = add_any(std::move(tests));
  std::vector<int> too_wide;
  too_wide.reserve(softmaxes.size());
  for (const Stream& softmax : softmaxes) {
    too_wide.push_back(target.gpu ? kAbsent
                                  : add_any(tests_for_faint_weights(pipeline, cluster, softmax)));
  }
  for (size_t n = 0; n < softmaxes.size(); ++n) {
    if (too_wide[n] != kAbsent) {
      drop_faint_weights(pipeline, softmaxes[n], too_wide[n]);
    }
  }
  pipeline.stages[last].careful_if = careful_if;
  return added;
}

}  // namespace

void take_shortcuts(Pipeline& pipeline, std::vector<Cluster>& clusters, const Target& target) {
  const MaskedResults masked = masked_results(pipeline);
  std::vector<std::vector<int>> tests(clusters.size());
  for (size_t place = 0; place < clusters.size(); ++place) {
    if (!pipeline.values[pipeline.stages[clusters[place].members[0].stage].value].is_constant) {
      tests[place] = take_in(pipeline, clusters[place], masked, target);
    }
  }
  // Only now, since assumptions name steps by their places.
  for (size_t place = 0; place < clusters.size(); ++place) {
    for (const int id : tests[place].empty() ? std::vector<int>() : clusters[place].stages()) {
      pipeline.stages[id].gather_body(std::exchange(pipeline.stages[id].body.exprs, {}));
    }
  }
  insert_before(pipeline, clusters, tests, target);
}

}  // namespace frit::schedule
