#include "runtime/mesh/plan.h"

#include <algorithm>

#include "graph/ir/fail.h"
#include "graph/ir/shape.h"
#include "runtime/debug/dump.h"
#include "runtime/debug/report/report.h"

namespace frit::runtime {
namespace {

/// The members of a process share its threads. All CPUs run the same programs.
Options options_of_member(Options options, const graph::Members& members, size_t local) {
  const Device device = members.devices[local];
  options.device = device.kind == DeviceKind::Cpu ? Device::cpu() : device;
  options.threads = std::max(options.threads / static_cast<int>(members.devices.size()), 1);
  return options;
}

/// With the strides and the donations that the members' inputs have.
graph::Partition partition_for(const graph::Graph& graph, std::span<const PlannedInput> inputs,
                               const graph::Members& members) {
  std::vector<graph::Sharding> shardings;
  std::ranges::transform(inputs, std::back_inserter(shardings), &PlannedInput::sharding);
  graph::Partition partition = graph::partition(graph, shardings, members);
  for (graph::Phase& phase : partition.phases) {
    for (size_t local = 0; local < phase.graphs.size(); ++local) {
      const Device device = members.devices[local];
      for (size_t place = 0; place < phase.inputs.size(); ++place) {
        const int slot = phase.inputs[place];
        graph::Input& input = phase.graphs[local].inputs[place];
        const auto* part =
            slot < std::ssize(inputs) && !input.by_value ? &inputs[slot].parts[local] : nullptr;
        input.strides = part != nullptr && !part->strides.empty() ? part->strides : input.strides;
        input.donated = std::ranges::count(phase.spent, slot) != 0 && !input.by_value &&
                        (part == nullptr || part->donated);
        input.by_value &= device.kind == DeviceKind::Cuda;
      }
      for (graph::Instruction& instruction : phase.graphs[local].instructions) {
        instruction.device = device;
      }
    }
  }
  return partition;
}

std::vector<std::string> describe_collectives(const graph::Phase& phase) {
  std::vector<std::string> lines;
  lines.reserve(phase.collectives.size());
  for (const auto& [slot, collective] : phase.collectives) {
    lines.push_back(to_string(collective) + (collective.origin ? "  # " : "") +
                    graph::describe(collective.origin));
  }
  return lines;
}

}  // namespace

std::string statement_of(const graph::Graph& graph, std::span<const int64_t> sizes) {
  std::string text;
  uint32_t kinds = 0;
  for (const graph::Instruction& x : graph.instructions) {
    const bool is_source = x.op == graph::Op::Buffer || x.op == graph::Op::Constant;
    kinds = is_source ? kinds
                      : kinds * 1000003 + static_cast<uint32_t>(x.op) * 256 +
                            static_cast<uint32_t>(x.attributes.combiner) + 1;
    if ((is_source || x.op == graph::Op::Copy) && !x.shape.empty()) {
      text += fmt::format("computes with {}{}\n", x.dtype,
                          graph::is_constant(x.shape)
                              ? x.shape
                              : Shape(graph::SizeEvaluator(graph.symbols, x.shape)(sizes)));
    }
  }
  return text + fmt::format("computes ops that have the checksum {:08x}\n", kinds);
}

Plan make_plan(const graph::Graph& graph, std::span<const PlannedInput> inputs,
               const Options& options) {
  const graph::Members members = graph::members_of(options.device);
  Plan plan{.partition = partition_for(graph, inputs, members), .symbols = graph.symbols};
  std::vector<Dim> sizes;
  const auto list = [&](const Dim& size) { sizes.push_back(size); };
  plan.has_split =
      std::ranges::any_of(inputs, [](const PlannedInput& x) { return x.sharding.is_split(); }) ||
      std::ranges::any_of(graph.instructions, [](const graph::Instruction& x) {
        return x.op == graph::Op::Copy && !x.attributes.axes.empty();
      });
  for (graph::Phase& phase : plan.partition.phases) {
    for (auto& [slot, collective] : phase.collectives) {
      for_each_size(list, collective.shape, collective.from, collective.to);
    }
    const std::vector<std::string> lines = describe_collectives(phase);
    if (is_debugging(Topic::Schedule) && !lines.empty()) {
      Dump("collectives").write("schedule", fmt::format("{}\n", fmt::join(lines, "\n")));
    }
    std::vector<Program>& programs = plan.programs.emplace_back();
    for (const graph::Graph& own : std::exchange(phase.graphs, {})) {
      programs.push_back(build_program(own, options_of_member(options, members, programs.size())));
    }
  }
  for (graph::Partition::Result& result : plan.partition.results) {
    for_each_size(list, result.shape, result.sharding);
  }
  plan.sizes = graph::SizeEvaluator(graph.symbols, sizes);
  if (is_debugging(Topic::Report)) {
    std::vector<std::string> lines;
    for (const graph::Phase& phase : plan.partition.phases) {
      std::ranges::move(describe_collectives(phase), std::back_inserter(lines));
    }
    report::add_collectives(to_string(options.device), lines);
  }
  return plan;
}

std::string explain_plan(const graph::Graph& graph, std::span<const PlannedInput> inputs,
                         const Options& options) {
  const graph::Members members = graph::members_of(options.device);
  std::string text;
  for (const graph::Phase& phase : partition_for(graph, inputs, members).phases) {
    for (const std::string& line : describe_collectives(phase)) {
      text += line + '\n';
    }
    if (!phase.graphs.empty()) {
      text += fmt::format("member {} of {}:\n{}", members.first, options.device,
                          explain(phase.graphs[0], options_of_member(options, members, 0)));
    }
  }
  return text;
}

}  // namespace frit::runtime
