#include "codegen/executable.h"

#include <algorithm>
#include <set>

#include "codegen/emitter.h"
#include "codegen/kernel/tiles.h"
#include "graph/ir/fail.h"

namespace frit::codegen {
namespace {

using schedule::Schedule;

/// Such as "attention:contract_mul_max_sub_exp_sum". The costliest ops are the last to be left out.
std::string name_of(const Schedule& schedule, const schedule::Cluster& cluster) {
  constexpr size_t kMostOps = 8;
  std::set<int> instructions;
  for (const schedule::Member& member : cluster.members) {
    const std::vector<int>& own = schedule.pipeline.stage(member.stage).instructions;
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

CheckedRange range_of(const Schedule& schedule, const schedule::IndexCheck& check) {
  const graph::Instruction& checking = schedule.graph[check.instruction];
  return {check.extent, check.span,
          checking.origin ? ", in " + graph::describe(checking.origin) : "",
          checking.attributes.complaint};
}

CheckDescription describe_check(const Schedule& schedule, const schedule::IndexCheck& check) {
  const CheckedRange range = range_of(schedule, check);
  return {std::string(range.message ? "" : display_name(schedule.graph[check.instruction])),
          range.complaint()};
}

std::vector<CheckDescription> describe_checks(const Schedule& schedule) {
  const schedule::Pipeline& pipeline = schedule.pipeline;
  if (pipeline.checks().empty()) {
    return {};
  }
  // The outputs that each value, and each check, leads to.
  std::vector<std::set<int>> of_value(pipeline.values().size());
  std::vector<std::set<int>> of_check(pipeline.checks().size());
  for (auto id = pipeline.order().rbegin(); id != pipeline.order().rend(); ++id) {
    const Stage& stage = pipeline.stage(*id);
    const schedule::ValueInfo& value = pipeline.value(stage.value);
    std::set<int> outputs = std::move(of_value[stage.value]);
    if (value.output() != kAbsent) {
      outputs.insert(value.output());
    }
    if (value.replaces != kAbsent) {
      of_value[value.replaces].insert(outputs.begin(), outputs.end());
    }
    for (const Expr& expr : stage.body.exprs) {
      if (expr.value != kAbsent) {
        (expr.kind == Expr::Kind::Load ? of_value : of_check)[expr.value].insert(outputs.begin(),
                                                                                 outputs.end());
      }
    }
  }
  std::vector<CheckDescription> checks;
  for (size_t check = 0; check < of_check.size(); ++check) {
    checks.push_back(describe_check(schedule, pipeline.checks()[check]));
    checks.back().outputs.assign(of_check[check].begin(), of_check[check].end());
  }
  return checks;
}

Launch launch_of(const Schedule& schedule, size_t place, std::vector<Dim>& sizes) {
  const schedule::Cluster& cluster = schedule.clusters[place];
  const Stage& first = schedule.pipeline.stage(cluster.members[0].stage);
  Launch launch{
      .kernel = {.name = name_of(schedule, cluster)},
      .product = first.is<schedule::Contract>() ? first.contract().library_call : std::nullopt,
      .tasks = cluster.tasks(),
      .workers = cluster.workers(),
      .scratch = schedule.plan.scratch[place],
  };
  if (!is_symbolic(schedule.pipeline, cluster)) {
    launch.bytes = cluster.estimate.bytes;
    launch.flops = cluster.estimate.flops;
  }
  if (const schedule::ValueInfo& value = schedule.pipeline.result_of(cluster.members.back().stage);
      value.is_constant) {
    launch.folded_bytes = value.bytes().value();
  }
  Frame frame(schedule, sizes);
  if (launch.product) {
    for (const int result : first.results) {
      const Expr& load = first.body[result];
      launch.arguments.push_back(
          frame.binding_of(load.value, schedule.pipeline.address(load).constant()));
    }
    launch.arguments.insert(
        launch.arguments.begin() + 2,
        frame.binding_of(first.value, schedule.pipeline.destination(first).constant()));
    return launch;
  }
  emit_cluster(frame, cluster);
  launch.kernel = std::move(frame.builder()).finish(launch.kernel.name);
  launch.arguments = frame.arguments();
  const Emitter& emitter = frame.emitter();
  if (emitter.keeps_tiles_in_registers()) {
    const int64_t last = emitter.trim_scratch(launch.kernel);
    if (last < cluster.block.panel_bytes && !cluster.has_scratch_in_arena) {
      launch.scratch = {.bytes = cluster.block.panel_bytes};
    }
  }
  return launch;
}

}  // namespace

std::string CheckedRange::complaint() const {
  if (message) {
    return *message + origin;
  }
  return span == 0 ? fmt::format("is out of range for an axis of size {}{}", extent, origin)
                   : fmt::format(
                         "is out of range as the start of a run over {} positions of an axis of "
                         "size {}{}",
                         max(span, -span) + 1, extent, origin);
}

void for_each_dim(Executable& executable, const std::function<void(Dim&)>& visit) {
  const auto visit_all = [&](auto&... dims) { (visit(dims), ...); };
  visit_all(executable.arena_bytes, executable.arena_lower_bound);
  std::ranges::for_each(executable.sizes, visit);
  for (CheckedRange& range : executable.checked_ranges) {
    visit_all(range.extent, range.span);
  }
  for (auto& [offset, bytes] : executable.temporaries) {
    visit_all(offset, bytes);
  }
  for (SlotBytes& slot : executable.slots) {
    visit_all(slot.begin, slot.end);
  }
  for (Launch& launch : executable.launches) {
    visit_all(launch.tasks, launch.workers, launch.scratch.bytes, launch.scratch.arena_offset);
    for (Binding& argument : launch.arguments) {
      visit(argument.byte_offset);
    }
    if (std::optional<schedule::MatrixProduct>& product = launch.product) {
      visit_all(product->batch, product->rows, product->columns, product->k);
      for (schedule::MatrixStrides* strides : {&product->left, &product->right, &product->result}) {
        visit_all(strides->row, strides->column, strides->batch);
      }
    }
  }
}

Executable generate(const Schedule& schedule) {
  Executable executable{.checks = describe_checks(schedule),
                        .donors = std::vector<int>(schedule.graph.outputs.size(), kAbsent),
                        .arena_bytes = schedule.plan.arena_bytes,
                        .arena_lower_bound = schedule.plan.lower_bound};
  for (const schedule::IndexCheck& check : schedule.pipeline.checks()) {
    executable.checked_ranges.push_back(range_of(schedule, check));
  }
  for (const schedule::Slot& slot : schedule.plan.slots) {
    if (slot.output != kAbsent && slot.input != kAbsent) {
      executable.donors[slot.output] = slot.input;
    }
    if (!executable.arena_bytes.is_constant()) {
      executable.temporaries.emplace_back(slot.arena_offset,
                                          slot.is_temporary() ? slot.bytes : Dim(0));
    }
  }
  for (size_t place = 0; place < schedule.clusters.size(); ++place) {
    executable.launches.push_back(launch_of(schedule, place, executable.sizes));
  }
  return executable;
}

std::vector<SlotBytes> measure_slots(const Schedule& schedule) {
  std::vector<SlotBytes> slots;
  for (const schedule::Slot& slot : schedule.plan.slots) {
    SlotBytes& bytes = slots.emplace_back();
    for (const int id : slot.values) {
      bytes.is_written |= schedule.pipeline.producer(id) != kAbsent;
    }
    if (slot.values.empty()) {
      continue;
    }
    const schedule::ValueInfo& value = schedule.pipeline.value(slot.values[0]);
    const schedule::Layout layout =
        value.input() == kAbsent
            ? *value.layout
            : schedule::Layout::strided(schedule.graph[value.instruction].shape,
                                        schedule.graph.inputs[value.input()].strides);
    Dim low = layout.offset;
    Dim high = low;
    for (const std::vector<schedule::Layout::Digit>& digits : layout.axes) {
      for (const auto& [extent, stride] : digits) {
        low += min((extent - 1) * stride, 0);
        high += max((extent - 1) * stride, 0);
      }
    }
    const Dim start = slot.is_temporary() ? slot.arena_offset : Dim(0);
    bytes.begin = start + low * size_of(value.dtype);
    bytes.end = slot.bytes == 0 ? bytes.begin : start + (high + 1) * size_of(value.dtype);
  }
  return slots;
}

}  // namespace frit::codegen
