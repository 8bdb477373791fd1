#include "runtime/debug/report/records.h"

#include <algorithm>
#include <nlohmann/json.hpp>
#include <set>

#include "codegen/cpu/llvm/compile.h"
#include "graph/ir/fail.h"
#include "graph/symbolic/symbolic.h"
#include "runtime/cuda/kernel.h"
#include "runtime/cuda/product.h"
#include "schedule/debug/describe.h"

namespace frit::runtime::report {
namespace {

using graph::size_hint;
using nlohmann::json;
using schedule::Cluster;
using schedule::Expr;
using schedule::kAbsent;
using schedule::Member;
using schedule::Schedule;
using schedule::Stage;

/// A label may hold bytes that are not UTF-8.
std::string to_text(const json& record) {
  return record.dump(-1, ' ', false, json::error_handler_t::replace);
}

/// What a stage does with the results of its steps, or nothing for a map.
std::string_view final_op(const Stage& stage) {
  if (stage.reduced() == 0) {
    return stage.is<schedule::Map>() ? "" : kind_name(stage);
  }
  return stage.results.size() > 1
             ? "contract"
             : display_name(graph::Primitive{.op = graph::Op::Reduce,
                                             .attributes = {.combiner = stage.combiner()}});
}

/// Those of its body, since a stage that was split off another lists the instructions of both.
std::vector<std::string_view> ops_of(const Stage& stage, const schedule::ValueInfo& value) {
  std::vector<std::string_view> ops;
  for (const Expr& expr : stage.body.exprs) {
    if (expr.kind == Expr::Kind::Apply) {
      ops.push_back(graph::info(expr.op).name);
    } else if (expr.kind == Expr::Kind::Check) {
      ops.emplace_back("index");
    }
  }
  if (const std::string_view last = final_op(stage); !last.empty()) {
    ops.push_back(last);
  } else if (ops.empty() || value.is_packed()) {
    ops.emplace_back(value.is_packed() ? "pack" : "copy");
  }
  return ops;
}

class ProgramDescriber {
 public:
  explicit ProgramDescriber(const Schedule& schedule)
      : schedule_(schedule), pipeline_(schedule.pipeline) {}

  json kernel(const Cluster& cluster, const codegen::Launch& launch) {
    json stages = json::array();
    for (const Member& member : cluster.members) {
      stages.push_back(stage(cluster, member));
    }
    return {{"name", launch.kernel.name},
            {"tasks", names_(launch.tasks)},
            {"workers", names_(launch.workers)},
            {"threads", launch.kernel.threads},
            {"library", launch.product.has_value()},
            {"once", launch.folded_bytes != 0},
            {"bytes", launch.bytes},
            {"flops", launch.flops},
            {"scratch", size_hint(launch.scratch.bytes)},
            {"sources", sources(cluster)},
            {"stages", std::move(stages)},
            {"elided", json::array()}};
  }

  json elision(const schedule::Elision& elision) {
    const graph::Instruction& instruction = schedule_.graph[elision.instruction];
    return {{"op", display_name(instruction)},
            {"type", type(instruction.dtype, instruction.shape)},
            {"bytes", size_hint(instruction.shape.numel()) * size_of(instruction.dtype)},
            {"home", elision.home},
            {"into", elision.root}};
  }

  json inputs() {
    json inputs = json::array();
    for (int id = 0; id < std::ssize(pipeline_.values()); ++id) {
      if (const schedule::ValueInfo& value = pipeline_.value(id); value.input() != kAbsent) {
        inputs.push_back({{"value", id},
                          {"input", value.input()},
                          {"type", type(value.dtype, schedule_.graph[value.instruction].shape)}});
      }
    }
    return inputs;
  }

  json refusals() const {
    json refusals = json::array();
    for (const auto& [first, second, reason] : schedule_.refusals) {
      refusals.push_back({{"first", pipeline_.stage(first).value},
                          {"second", pipeline_.stage(second).value},
                          {"reason", reason}});
    }
    return refusals;
  }

  /// A piece with no values is the scratch of its one cluster.
  json arena() const {
    json pieces = json::array();
    const auto add = [&](std::span<const int> values, const Dim& offset, const Dim& bytes,
                         int first, int last) {
      pieces.push_back({{"values", values},
                        {"offset", size_hint(offset)},
                        {"bytes", size_hint(bytes)},
                        {"first", first},
                        {"last", last}});
    };
    const schedule::BufferPlan& plan = schedule_.plan;
    for (const schedule::Slot& slot : plan.slots) {
      if (slot.is_temporary()) {
        add(slot.values, slot.arena_offset, slot.bytes, slot.first, slot.last);
      }
    }
    for (int place = 0; place < std::ssize(plan.scratch); ++place) {
      if (const auto& [bytes, offset] = plan.scratch[place]; size_hint(offset) != kAbsent) {
        add({}, offset, bytes * schedule_.clusters[place].workers(), place, place);
      }
    }
    return {{"bytes", size_hint(plan.arena_bytes)},
            {"bound", size_hint(plan.lower_bound)},
            {"pieces", std::move(pieces)}};
  }

  /// Of the abbreviations in what was described so far.
  const std::vector<std::string>& definitions() const { return names_.definitions(); }

 private:
  std::string lengths(const Shape& shape) {
    std::vector<std::string> parts;
    std::ranges::transform(shape, std::back_inserter(parts), std::ref(names_));
    return fmt::format("[{}]", fmt::join(parts, ", "));
  }

  std::string type(DType dtype, const Shape& shape) { return to_string(dtype) + lengths(shape); }

  json stage(const Cluster& cluster, const Member& member) {
    constexpr std::array kHomes{"tile", "accumulator", "slot"};
    const Stage& stage = pipeline_.stage(member.stage);
    const schedule::ValueInfo& value = pipeline_.value(stage.value);
    std::set<int> reads;
    for (const Expr& expr : stage.body.exprs) {
      if (expr.kind == Expr::Kind::Load) {
        reads.insert(expr.value);
      }
    }
    if (value.replaces != kAbsent) {
      reads.insert(value.replaces);
    }
    return {{"value", stage.value},
            {"type", type(value.dtype, value.shape)},
            {"ops", ops_of(stage, value)},
            {"reads", reads},
            {"home", kHomes[static_cast<int>(member.home)]},
            {"output", value.output()},
            {"loops", lengths(stage.extents)},
            {"tile", lengths(cluster.tile_shape(member, stage))}};
  }

  /// In the order of the graph. A view is often made far from the kernel that reads through it.
  json sources(const Cluster& cluster) const {
    std::set<int> instructions;
    for (const Member& member : cluster.members) {
      const Stage& stage = pipeline_.stage(member.stage);
      instructions.insert(pipeline_.value(stage.value).instruction);
      std::ranges::copy_if(stage.instructions, std::inserter(instructions, instructions.end()),
                           [&](int id) { return !graph::is_view(schedule_.graph[id].op); });
    }
    json sources = json::array();
    std::set<std::string> seen;
    for (const int id : instructions) {
      const graph::OriginRef& origin = schedule_.graph[id].origin;
      if (origin && seen.insert(graph::describe(origin)).second) {
        sources.push_back({{"label", origin->label}, {"line", origin->source}});
      }
    }
    return sources;
  }

  const Schedule& schedule_;
  const schedule::Pipeline& pipeline_;
  graph::Abbreviations names_{"t"};
};

}  // namespace

std::string program_record(int program, const Schedule& schedule,
                           std::span<const codegen::Launch> launches,
                           std::span<const std::string> code_names) {
  ProgramDescriber describer(schedule);
  json kernels = json::array();
  for (size_t place = 0; place < launches.size(); ++place) {
    kernels.push_back(describer.kernel(schedule.clusters[place], launches[place]));
    kernels.back()["code"] = code_names[place];
  }
  std::set<std::pair<int, int>> listed;
  for (const schedule::Elision& elision : elisions_of(schedule)) {
    const bool is_source =
        graph::info(schedule.graph[elision.instruction].op).kind == graph::OpKind::Source;
    if (!is_source && listed.emplace(elision.cluster, elision.instruction).second) {
      kernels[elision.cluster]["elided"].push_back(describer.elision(elision));
    }
  }
  json symbols = json::array();
  for (const Dim& symbol : schedule.graph.symbols) {
    symbols.push_back(fmt::format("{} = {}", symbol, size_hint(symbol)));
  }
  const schedule::Target& target = schedule.target;
  return to_text({{"record", "program"},
                  {"program", program},
                  {"gpu", target.gpu.has_value()},
                  {"target", target.name()},
                  {"symbols", std::move(symbols)},
                  {"inputs", describer.inputs()},
                  {"kernels", std::move(kernels)},
                  {"refusals", describer.refusals()},
                  {"arena", describer.arena()},
                  {"definitions", describer.definitions()}});
}

std::string code_record(const std::string& name, const codegen::Launch& launch,
                        const schedule::Target& target) {
  json listings = json::array();
  const auto add = [&](std::string_view language, const std::string& text) {
    listings.push_back({{"language", language}, {"text", text}});
  };
  if (launch.product) {
    add("cuBLASLt", cuda::describe(*launch.product));
  } else {
    // Kernels of other names share the record.
    codegen::Kernel kernel = launch.kernel;
    kernel.name.clear();
    add("Kernel IR", to_string(kernel));
    if (target.gpu) {
      add("CUDA C++", codegen::cuda::emit_cuda(kernel, cuda::usual_pointers(launch)));
    } else {
      add("Assembly",
          codegen::cpu::compile(kernel, "kernel", target, codegen::cpu::Format::Assembly));
    }
  }
  return to_text({{"record", "code"}, {"name", name}, {"listings", std::move(listings)}});
}

std::string collectives_record(const std::string& mesh, const std::vector<std::string>& lines) {
  return to_text({{"record", "collectives"}, {"mesh", mesh}, {"lines", lines}});
}

std::string times_record(std::span<const Tally> tallies) {
  json kernels = json::array();
  for (const Tally& tally : tallies) {
    kernels.push_back({tally.kernel, tally.runs, static_cast<int64_t>(tally.fastest),
                       static_cast<int64_t>(tally.total)});
  }
  return to_text(
      {{"record", "times"}, {"program", tallies[0].program}, {"kernels", std::move(kernels)}});
}

}  // namespace frit::runtime::report
