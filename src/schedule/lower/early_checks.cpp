#include "schedule/lower/early_checks.h"

#include <algorithm>
#include <functional>
#include <ranges>
#include <utility>

namespace frit::schedule {
namespace {

bool reports(const Expr& expr) { return expr.kind == Expr::Kind::Check && expr.value != kAbsent; }

/// Puts the stages that a value needs before all the others.
void compute_first(Pipeline& pipeline, int value) {
  std::vector<bool> is_needed(pipeline.values.size());
  is_needed[value] = true;
  for (const int id : std::views::reverse(pipeline.order)) {
    const Stage& stage = pipeline.stages[id];
    std::vector<int> operands = stage.operands();
    operands.push_back(pipeline.values[stage.value].replaces);
    for (const int operand : operands) {
      if (operand != kAbsent && is_needed[stage.value]) {
        is_needed[operand] = true;
      }
    }
  }
  std::ranges::stable_partition(
      pipeline.order, [&](int id) -> bool { return is_needed[pipeline.stages[id].value]; });
}

}  // namespace

int check_before_stores(Pipeline& pipeline) {
  if (std::ranges::count(pipeline.values, kAbsent, &ValueInfo::stored_to) ==
      std::ssize(pipeline.values)) {
    return kAbsent;
  }
  int failed = kAbsent;
  // One position serves all the caches of a model, and is checked once.
  std::vector<Stage> made;
  for (const int id : std::exchange(pipeline.order, {})) {
    for (int step = 0; step < pipeline.stages[id].body.size(); ++step) {
      if (!reports(pipeline.stages[id].body[step])) {
        continue;
      }
      Stage test = pipeline.stages[id].alone(step);
      test.body.exprs[test.results[0]].dtype = DType::Bool;
      const int check = std::exchange(pipeline.stages[id].body.exprs[step].value, kAbsent);
      if (std::ranges::none_of(made, std::bind_front(is_same_map, std::cref(test)))) {
        made.push_back(test);
        pipeline.order.push_back(
            pipeline.add_any(std::move(test), pipeline.checks[check].instruction, failed));
        failed = pipeline.stages.back().value;
      }
    }
    Stage& stage = pipeline.stages[id];
    stage.checks.clear();
    stage.gather_body(std::exchange(stage.body.exprs, {}));
    pipeline.order.push_back(id);
  }
  if (failed != kAbsent) {
    pipeline.values[failed].pinned = true;
    compute_first(pipeline, failed);
  }
  return failed;
}

}  // namespace frit::schedule
