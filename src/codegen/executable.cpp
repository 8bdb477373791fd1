#include "codegen/executable.h"

#include <algorithm>
#include <set>

#include "codegen/tiles.h"
#include "graph/fail.h"

namespace frit::codegen {
namespace {

using schedule::Schedule;

/// Such as "attention:contract_mul_max_sub_exp_sum". The costliest ops are the last to be left out.
std::string name_of(const Schedule& schedule, const schedule::Cluster& cluster) {
  constexpr size_t kMostOps = 8;
  std::set<int> instructions;
  for (const schedule::Member& member : cluster.members) {
    const std::vector<int>& own = schedule.pipeline.stages[member.stage].instructions;
    instructions.insert(own.begin(), own.end());
  }
  std::string label;
  std::vector<std::pair<std::string_view, int>> ops;
  for (const int id : instructions) {
    const graph::Instruction& instruction = schedule.graph[id];
    const graph::OpInfo& info = graph::info(instruction.op);
    const std::pair op(display_name(instruction),
                       info.kind == graph::OpKind::Other ? INT32_MAX : info.cost);
    if (!graph::is_view(instruction.op) && std::ranges::find(ops, op) == ops.end()) {
      ops.push_back(op);
    }
    label = instruction.origin ? instruction.origin->label + ':' : label;
  }
  while (ops.size() > kMostOps) {
    ops.erase(std::ranges::min_element(ops, {}, [](const auto& op) { return op.second; }));
  }
  std::string name;
  for (const auto& [op, cost] : ops) {
    name += fmt::format("{}{}", name.empty() ? "" : "_", op);
  }
  return label + (name.empty() ? "copy" : name);
}

CheckDescription describe_check(const Schedule& schedule, const schedule::IndexCheck& check) {
  const graph::Instruction& instruction = schedule.graph[check.instruction];
  std::string complaint =
      check.span == 0
          ? fmt::format("is out of range for an axis of size {}", check.extent)
          : fmt::format(
                "is out of range as the start of a run over {} positions of an axis of size {}",
                std::abs(check.span.value()) + 1, check.extent);
  if (instruction.origin) {
    complaint += ", in " + graph::describe(instruction.origin);
  }
  return {std::string(display_name(instruction)), complaint};
}

std::vector<CheckDescription> describe_checks(const Schedule& schedule) {
  const schedule::Pipeline& pipeline = schedule.pipeline;
  if (pipeline.checks.empty()) {
    return {};
  }
  // The outputs that each value, and each check, leads to.
  std::vector<std::set<int>> of_value(pipeline.values.size());
  std::vector<std::set<int>> of_check(pipeline.checks.size());
  for (auto id = pipeline.order.rbegin(); id != pipeline.order.rend(); ++id) {
    const Stage& stage = pipeline.stages[*id];
    const schedule::ValueInfo& value = pipeline.values[stage.value];
    std::set<int> outputs = std::move(of_value[stage.value]);
    if (value.output != kAbsent) {
      outputs.insert(value.output);
    }
    if (value.replaces != kAbsent) {
      of_value[value.replaces].insert(outputs.begin(), outputs.end());
    }
    for (const Expr& expr : stage.body.exprs) {
      if (expr.kind == Expr::Kind::Load || expr.kind == Expr::Kind::Check) {
        (expr.kind == Expr::Kind::Load ? of_value : of_check)[expr.value].insert(outputs.begin(),
                                                                                 outputs.end());
      }
    }
  }
  std::vector<CheckDescription> checks;
  for (size_t check = 0; check < of_check.size(); ++check) {
    checks.push_back(describe_check(schedule, pipeline.checks[check]));
    checks.back().outputs.assign(of_check[check].begin(), of_check[check].end());
  }
  return checks;
}

}  // namespace

Executable generate(const Schedule& schedule) {
  Executable executable{.checks = describe_checks(schedule),
                        .donors = std::vector<int>(schedule.graph.outputs.size(), kAbsent),
                        .arena_bytes = schedule.plan.arena_bytes,
                        .arena_lower_bound = schedule.plan.lower_bound};
  for (const schedule::Slot& slot : schedule.plan.slots) {
    if (slot.output != kAbsent && slot.input != kAbsent) {
      executable.donors[slot.output] = slot.input;
    }
  }
  for (size_t place = 0; place < schedule.clusters.size(); ++place) {
    const schedule::Cluster& cluster = schedule.clusters[place];
    Frame frame(schedule);
    emit_cluster(frame, cluster);
    executable.launches.push_back(
        {.kernel = std::move(frame.builder()).finish(name_of(schedule, cluster)),
         .arguments = frame.arguments(),
         .tasks = cluster.tasks(),
         .workers = cluster.estimate.workers,
         .scratch = schedule.plan.scratch[place],
         .bytes = cluster.estimate.bytes,
         .flops = cluster.estimate.flops});
  }
  return executable;
}

}  // namespace frit::codegen
