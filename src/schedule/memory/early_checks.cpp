#include "schedule/memory/early_checks.h"

#include <algorithm>
#include <functional>
#include <ranges>
#include <utility>

namespace frit::schedule {
namespace {

/// Puts the stages that a value needs before all the others.
void compute_first(Pipeline& pipeline, int value) {
  std::vector<bool> is_needed(pipeline.values().size());
  is_needed[value] = true;
  for (const int id : std::views::reverse(pipeline.order())) {
    const Stage& stage = pipeline.stage(id);
    std::vector<int> operands = stage.operands();
    operands.push_back(pipeline.value(stage.value).replaces);
    for (const int operand : operands) {
      if (operand != kAbsent && is_needed[stage.value]) {
        is_needed[operand] = true;
      }
    }
  }
  std::vector<int> order = pipeline.order();
  std::ranges::stable_partition(
      order, [&](int id) -> bool { return is_needed[pipeline.stage(id).value]; });
  pipeline.reorder(std::move(order));
}

}  // namespace

int check_before_stores(Pipeline& pipeline) {
  if (std::ranges::count(pipeline.values(), kAbsent, &ValueInfo::stored_to) ==
      std::ssize(pipeline.values())) {
    return kAbsent;
  }
  int failed = kAbsent;
  // One position serves all the caches of a model, and is checked once.
  std::vector<LoopNest> made;
  for (const int id : std::vector(pipeline.order())) {
    for (int step = 0; step < pipeline.stage(id).body.size(); ++step) {
      if (!pipeline.stage(id).body[step].reports()) {
        continue;
      }
      LoopNest test = pipeline.stage(id).alone(step);
      test.body.exprs[test.results[0]].dtype = DType::Bool;
      const int check = std::exchange(pipeline.edit_stage(id).body.exprs[step].value, kAbsent);
      if (std::ranges::none_of(made, std::bind_front(is_same_map, std::cref(test)))) {
        made.push_back(test);
        const int instruction = pipeline.checks()[check].instruction;
        failed =
            pipeline.stage(insert_any(pipeline, id, std::move(test), instruction, failed)).value;
      }
    }
    Stage& stage = pipeline.edit_stage(id);
    stage.checks.clear();
    stage.tidy_body();
  }
  if (failed != kAbsent) {
    pipeline.edit_value(failed).pinned = true;
    compute_first(pipeline, failed);
  }
  return failed;
}

}  // namespace frit::schedule
