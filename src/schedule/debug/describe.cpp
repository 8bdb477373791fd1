#include "schedule/debug/describe.h"

#include <algorithm>
#include <array>
#include <sstream>

#include "graph/ir/fail.h"
#include "schedule/gpu/tensor_cores.h"

namespace frit::schedule {
namespace {

std::string join_indices(const std::vector<Index>& indices, std::string_view separator) {
  std::vector<std::string> parts;
  parts.reserve(indices.size());
  for (const Index& index : indices) {
    parts.push_back(to_string(index));
  }
  return fmt::format("{}", fmt::join(parts, separator));
}

using graph::Abbreviations;

std::string describe_bytes(const Dim& bytes, Abbreviations& names) {
  return bytes.is_constant() ? format_bytes(static_cast<double>(bytes)) : names(bytes) + " bytes";
}

std::string describe_names(const Abbreviations& names) {
  std::string text;
  for (const std::string& definition : names.definitions()) {
    text += fmt::format("{}  {}\n", text.empty() ? "where:\n" : "", definition);
  }
  return text;
}

std::string describe_expr(const Expr& expr) {
  const std::string guard =
      expr.guard.empty() ? "" : fmt::format(" if {} >= 0", join_indices(expr.guard, " >= 0 and "));
  switch (expr.kind) {
    case Expr::Kind::Constant:
      return graph::format_bits(expr.bits, expr.dtype);
    case Expr::Kind::Position:
      return to_string(expr.index[0]);
    case Expr::Kind::Load:
      return fmt::format("{}v{}[{}]{}", expr.terms == 1 ? "" : "the word at ", expr.value,
                         join_indices(expr.index, ", "), guard);
    case Expr::Kind::Sum:
      return "the sum of the block at " + join_indices(expr.index, ", ");
    case Expr::Kind::Holds:
      return "true" + guard;
    case Expr::Kind::Check:
      return fmt::format("e{} checked to lie in [{}, {}]{}", expr.operands[0], expr.valid.low,
                         expr.valid.high, guard);
    default:
      return fmt::format("{}(e{})", graph::info(expr.op).name, fmt::join(expr.operands, ", e"));
  }
}

std::string describe_tasks(const Schedule& schedule, const Cluster& cluster, Abbreviations& names) {
  if (schedule.pipeline.stage(cluster.members[0].stage).library_call() != nullptr) {
    return "a call of cuBLASLt";
  }
  const auto counted = [&](const Dim& count, std::string_view noun) {
    return fmt::format("{} {}{}", names(count), noun, count == 1 ? "" : "s");
  };
  const Dim workers = cluster.workers();
  return fmt::format(
      "{} on {}", counted(cluster.tasks(), "task"),
      cluster.block.threads > 1
          ? fmt::format("{} of {} threads", counted(workers, "block"), cluster.block.threads)
          : counted(workers, "thread"));
}

std::string describe_member(const Schedule& schedule, const Cluster& cluster, const Member& member,
                            Abbreviations& names) {
  constexpr std::array kHomes{"tile", "accumulator", "slot"};
  const Stage& stage = schedule.pipeline.stage(member.stage);
  std::vector<std::string> lengths;
  std::ranges::transform(cluster.tile_shape(member, stage), std::back_inserter(lengths),
                         std::ref(names));
  std::vector<std::string_view> ops;
  ops.reserve(stage.instructions.size());
  for (const int instruction : stage.instructions) {
    ops.push_back(display_name(schedule.graph[instruction]));
  }
  std::string text = fmt::format("  v{} ({}) = {}({}) over {}, [{}] in a tile", stage.value,
                                 kHomes[static_cast<int>(member.home)], kind_name(stage),
                                 fmt::join(ops, " "), stage.extents, fmt::join(lengths, ", "));
  constexpr std::array kPhases{"", ", carried to the next", ", after the last"};
  text += kPhases[static_cast<int>(member.phase)];
  if (stage.is<Contract>() &&
      gpu::choose_core_panels(stage, cluster.tile_shape(member, stage), cluster.block)) {
    text += fmt::format(", by mma.{}", stage.tensor_core()->instruction);
  }
  if (stage.cancelled_if != kAbsent) {
    text += fmt::format(", unless v{}", stage.cancelled_if);
  }
  if (stage.careful_if != kAbsent) {
    text += fmt::format(", with no shortcuts if v{}", stage.careful_if);
  }
  const int computed = schedule.pipeline.value(stage.value).instruction;
  if (const graph::OriginRef& origin = schedule.graph[computed].origin) {
    text += "  # " + graph::describe(origin);
  }
  return text + '\n';
}

std::string describe_steps(const LoopNest& nest) {
  std::string text;
  for (int expr = 0; expr < nest.body.size(); ++expr) {
    text += fmt::format("      e{} = {}\n", expr, describe_expr(nest.body[expr]));
  }
  const auto factors = std::span(nest.results).first(nest.results.size() - nest.has_block_scales());
  text += fmt::format("      gives e{}", fmt::join(factors, " * e"));
  if (nest.micro_kernel.terms != 1) {
    text += fmt::format(", {} terms at a time", nest.micro_kernel.terms);
  }
  text += nest.has_block_scales() ? fmt::format(", and e{} for each block", nest.results[2]) : "";
  if (nest.loops.vector_axis != kAbsent) {
    text += fmt::format(", in {} lanes along i{}", nest.loops.lanes, nest.loops.vector_axis);
  }
  return text + '\n';
}

std::string describe_stage(const Pipeline& pipeline, const Stage& stage) {
  const ValueInfo& value = pipeline.value(stage.value);
  std::string text = fmt::format("v{} = {} over {}", stage.value, kind_name(stage), stage.extents);
  text += stage.library_call() != nullptr ? ", by the library" : "";
  text += value.layout ? ", laid out as " + to_string(*value.layout) : "";
  text += value.replaces == kAbsent ? "" : fmt::format(", in place of v{}", value.replaces);
  text += value.is_constant ? ", computed once" : "";
  if (!stage.loops.order.empty()) {
    text += fmt::format(", in loops over i{}", fmt::join(stage.loops.order, ", i"));
  }
  return text + '\n' + describe_steps(stage);
}

std::string describe_section(const Schedule& schedule, const Cluster& cluster,
                             const Section& section) {
  const int value = schedule.pipeline.stage(cluster.members[section.first].stage).value;
  std::string text = fmt::format("section of v{}", value);
  text += section.count > 1 ? fmt::format(" and {} more Maps", section.count - 1) : "";
  text += section.checks.empty() ? "" : ", which checks its indices";
  if (const auto* window = std::get_if<SlidingWindow>(&section.loops)) {
    text += fmt::format(", whose window slides along i{}", window->results);
  } else if (const auto* loops = std::get_if<ContractionLoops>(&section.loops)) {
    text += loops->packings[0] ? ", which packs its left operand" : "";
    text += loops->packings[1] ? ", which packs its right operand" : "";
  }
  return text + '\n';
}

std::string describe_slot(const Schedule& schedule, const Slot& slot, Abbreviations& names) {
  const ValueInfo& value = schedule.pipeline.value(slot.values.back());
  std::vector<std::string> roles;
  if (slot.is_folded) {
    roles.emplace_back("computed once");
  } else if (slot.input != kAbsent) {
    roles.push_back(fmt::format("input {}", slot.input));
  }
  if (slot.output != kAbsent) {
    roles.push_back(fmt::format("output {}", slot.output));
  }
  if (slot.is_temporary()) {
    roles.push_back(fmt::format("temporary at {}", names(slot.arena_offset)));
  }
  return fmt::format("  v{}: {} {}, {}, {}, clusters {} to {}\n", fmt::join(slot.values, " = v"),
                     value.dtype, to_string(*value.layout), describe_bytes(slot.bytes, names),
                     fmt::join(roles, " and "), slot.first, slot.last);
}

}  // namespace

std::vector<Elision> elisions_of(const Schedule& schedule) {
  std::vector<Elision> elisions;
  for (int place = 0; place < std::ssize(schedule.clusters); ++place) {
    const Cluster& cluster = schedule.clusters[place];
    for (const Member& member : cluster.members) {
      const Stage& stage = schedule.pipeline.stage(member.stage);
      const int computed = schedule.pipeline.value(stage.value).instruction;
      for (const int instruction : stage.instructions) {
        if (instruction != computed && !graph::is_view(schedule.graph[instruction].op)) {
          elisions.push_back({instruction, "inlined", stage.value, place});
        }
      }
      if (member.home != Home::Slot) {
        elisions.push_back({computed, member.home == Home::Tile ? "tile" : "accumulator",
                            schedule.pipeline.stage(cluster.members.back().stage).value, place});
      }
    }
  }
  return elisions;
}

std::string_view kind_name(const LoopNest& nest) {
  constexpr std::array kKinds{"map", "reduce", "contract", "scan", "sort", "scatter"};
  return kKinds[nest.kind.index()];
}

std::string describe_clusters(const Schedule& schedule, bool with_steps) {
  Abbreviations names("t");
  std::string text;
  for (size_t place = 0; place < schedule.clusters.size(); ++place) {
    const Cluster& cluster = schedule.clusters[place];
    text += fmt::format("cluster {}: {}", place, describe_tasks(schedule, cluster, names));
    text += is_symbolic(schedule.pipeline, cluster)
                ? "\n"
                : fmt::format(", about {} and {:.0f} FLOPs\n", format_bytes(cluster.estimate.bytes),
                              cluster.estimate.flops);
    for (const Member& member : cluster.members) {
      text += describe_member(schedule, cluster, member, names);
      if (with_steps) {
        text += describe_steps(schedule.pipeline.stage(member.stage));
        for (const Dependency& access : schedule.pipeline.flow().dependencies[member.stage]) {
          text += fmt::format("    {}\n", to_string(access));
        }
      }
    }
  }
  text += describe_names(names);
  for (const auto& [first, second, reason] : schedule.refusals) {
    text += fmt::format("refused to merge v{} with v{}: {}\n", schedule.pipeline.stage(first).value,
                        schedule.pipeline.stage(second).value, reason);
  }
  return text;
}

std::string describe_plan(const Schedule& schedule) {
  Abbreviations names("b");
  std::string text = "slots:\n";
  for (const Slot& slot : schedule.plan.slots) {
    text += slot.values.empty() ? "" : describe_slot(schedule, slot, names);
  }
  for (size_t place = 0; place < schedule.plan.scratch.size(); ++place) {
    if (const auto& [bytes, offset] = schedule.plan.scratch[place]; bytes != 0) {
      text += fmt::format("  scratch of cluster {}: {} for each thread, {}\n", place,
                          describe_bytes(bytes, names),
                          offset == kAbsent ? "on its stack" : "from " + names(offset));
    }
  }
  text += "elided:\n";
  for (const auto& [id, home, root, cluster] : elisions_of(schedule)) {
    const graph::Instruction& instruction = schedule.graph[id];
    text += fmt::format("  {} {}{}: {}, fused into v{} in cluster {}\n", display_name(instruction),
                        instruction.dtype, instruction.shape, home, root, cluster);
  }
  text += fmt::format("arena: {} bytes, lower bound {} bytes\n", names(schedule.plan.arena_bytes),
                      names(schedule.plan.lower_bound));
  return text + describe_names(names);
}

std::vector<std::string> describe_parts(const Schedule& schedule) {
  std::vector<std::string> parts;
  std::istringstream lines(to_string(schedule.graph));
  for (std::string line; std::getline(lines, line);) {
    parts.push_back(line + '\n');
  }
  for (const int id : schedule.pipeline.order()) {
    parts.push_back(describe_stage(schedule.pipeline, schedule.pipeline.stage(id)));
  }
  for (const Cluster& cluster : schedule.clusters) {
    Abbreviations names("t");
    std::string text = "cluster of " + describe_tasks(schedule, cluster, names);
    if (cluster.scratch_bytes != 0) {
      text += fmt::format(", with {} of scratch", describe_bytes(cluster.scratch_bytes, names));
    }
    text += '\n';
    for (const Member& member : cluster.members) {
      text += describe_member(schedule, cluster, member, names);
    }
    parts.push_back(text + describe_names(names));
    for (const Section& section : cluster.loops.sections) {
      parts.push_back(describe_section(schedule, cluster, section));
    }
  }
  if (!schedule.plan.slots.empty()) {
    parts.push_back(describe_plan(schedule));
  }
  return parts;
}

}  // namespace frit::schedule
