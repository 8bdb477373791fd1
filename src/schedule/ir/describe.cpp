#include <algorithm>
#include <array>

#include "graph/ir/fail.h"
#include "schedule/cpu/symbolic_tiles.h"
#include "schedule/schedule.h"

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
      return fmt::format("v{}[{}]{}", expr.value, join_indices(expr.index, ", "), guard);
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
  if (schedule.pipeline.stages[cluster.members[0].stage].product) {
    return "a call of cuBLASLt";
  }
  const auto counted = [&](const Dim& count, std::string_view noun) {
    return fmt::format("{} {}{}", names(count), noun, count == 1 ? "" : "s");
  };
  const Dim workers = cluster.workers();
  return fmt::format(
      "{} on {}", counted(cluster.tasks(), "task"),
      schedule.target.gpu
          ? fmt::format("{} of {} threads", counted(workers, "block"), cluster.block.threads)
          : counted(workers, "thread"));
}

std::string describe_member(const Schedule& schedule, const Cluster& cluster, const Member& member,
                            Abbreviations& names) {
  constexpr std::array kKinds{"map", "reduce", "contract", "scan", "sort", "scatter"};
  constexpr std::array kHomes{"tile", "accumulator", "slot"};
  const Stage& stage = schedule.pipeline.stages[member.stage];
  std::vector<std::string> lengths;
  std::ranges::transform(cluster.tile_shape(member, stage), std::back_inserter(lengths),
                         std::ref(names));
  std::vector<std::string_view> ops;
  ops.reserve(stage.instructions.size());
  for (const int instruction : stage.instructions) {
    ops.push_back(display_name(schedule.graph[instruction]));
  }
  std::string text =
      fmt::format("  v{} ({}) = {}({}) over {}, [{}] in a tile", stage.value,
                  kHomes[static_cast<int>(member.home)], kKinds[static_cast<int>(stage.kind)],
                  fmt::join(ops, " "), stage.extents, fmt::join(lengths, ", "));
  constexpr std::array kTurns{"", ", carried to the next", ", after the last"};
  text += kTurns[static_cast<int>(member.turn)];
  if (stage.cancelled_if != kAbsent) {
    text += fmt::format(", unless v{}", stage.cancelled_if);
  }
  if (stage.careful_if != kAbsent) {
    text += fmt::format(", with no shortcuts if v{}", stage.careful_if);
  }
  const int computed = schedule.pipeline.values[stage.value].instruction;
  if (const graph::OriginRef& origin = schedule.graph[computed].origin) {
    text += "  # " + graph::describe(origin);
  }
  return text + '\n';
}

std::string describe_steps(const Pipeline& pipeline, const Stage& stage) {
  std::string text;
  for (int expr = 0; expr < stage.body.size(); ++expr) {
    text += fmt::format("      e{} = {}\n", expr, describe_expr(stage.body[expr]));
  }
  text += fmt::format("      gives e{}", fmt::join(stage.results, " * e"));
  if (stage.loops.vector_axis != kAbsent) {
    text += fmt::format(", in {} lanes along i{}", stage.loops.lanes, stage.loops.vector_axis);
  }
  text += '\n';
  for (const Dependency& dependency : dependencies_of(pipeline, stage)) {
    text += fmt::format("    {}\n", to_string(dependency));
  }
  return text;
}

std::string describe_slot(const Schedule& schedule, const Slot& slot, Abbreviations& names) {
  const ValueInfo& value = schedule.pipeline.values[slot.values.back()];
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
      const Stage& stage = schedule.pipeline.stages[member.stage];
      const int computed = schedule.pipeline.values[stage.value].instruction;
      for (const int instruction : stage.instructions) {
        if (instruction != computed && !graph::is_view(schedule.graph[instruction].op)) {
          elisions.push_back({instruction, "inlined", stage.value, place});
        }
      }
      if (member.home != Home::Slot) {
        elisions.push_back({computed, member.home == Home::Tile ? "tile" : "accumulator",
                            schedule.pipeline.stages[cluster.members.back().stage].value, place});
      }
    }
  }
  return elisions;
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
      text += with_steps ? describe_steps(schedule.pipeline, schedule.pipeline.stages[member.stage])
                         : "";
    }
  }
  text += describe_names(names);
  for (const auto& [first, second, reason] : schedule.refusals) {
    text +=
        fmt::format("refused to merge v{} with v{}: {}\n", schedule.pipeline.stages[first].value,
                    schedule.pipeline.stages[second].value, reason);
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

}  // namespace frit::schedule
