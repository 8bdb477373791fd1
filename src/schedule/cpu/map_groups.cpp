#include "schedule/cpu/map_groups.h"

#include <algorithm>
#include <map>

namespace frit::schedule::cpu {
namespace {

/// A longer body would spill, and more runs of memory than this outnumber the prefetchers.
constexpr int kMostSteps = 96;
constexpr size_t kMostMembers = 6;

bool is_plain_map(const Stage& stage) {
  return stage.is<Map>() && stage.loops.transposed_axis == kAbsent &&
         stage.loops.interleaved_axis == kAbsent &&
         std::ranges::count(stage.body.exprs, Expr::Kind::Check, &Expr::kind) == 0;
}

bool walk_alike(const Pipeline& pipeline, const Member& a, const Member& b) {
  const Stage& first = pipeline.stage(a.stage);
  const Stage& second = pipeline.stage(b.stage);
  return first.extents == second.extents && a.spans == b.spans && a.limit == b.limit &&
         a.phase == b.phase && first.loops.order == second.loops.order &&
         first.loops.lanes == second.loops.lanes &&
         first.loops.vector_axis == second.loops.vector_axis;
}

/// Whether `reader` loads what `writer` stores, or overwrites, only at the point's own place.
bool reads_in_step(const Pipeline& pipeline, std::span<const int> slot_of, const Stage& reader,
                   const Stage& writer, bool reads_first) {
  return std::ranges::all_of(reader.body.exprs, [&](const Expr& load) {
    if (load.kind != Expr::Kind::Load) {
      return true;
    }
    if (load.value == writer.value) {
      return load.guard.empty() && load.index == writer.destination();
    }
    const bool shares_memory =
        slot_of[load.value] != kAbsent && slot_of[load.value] == slot_of[writer.value];
    return !shares_memory ||
           (reads_first && pipeline.address(load) == pipeline.destination(writer));
  });
}

size_t count_members(const Pipeline& pipeline, std::span<const int> slot_of,
                     std::span<const Member> members) {
  int steps = 0;
  size_t count = 0;
  for (; count < std::min(members.size(), kMostMembers); ++count) {
    const Stage& next = pipeline.stage(members[count].stage);
    const auto agrees = [&](const Member& member) {
      const Stage& earlier = pipeline.stage(member.stage);
      return walk_alike(pipeline, member, members[count]) &&
             reads_in_step(pipeline, slot_of, next, earlier, false) &&
             reads_in_step(pipeline, slot_of, earlier, next, true);
    };
    steps += next.body.size();
    if (!is_plain_map(next) || steps > kMostSteps ||
        !std::ranges::all_of(members.first(count), agrees)) {
      break;
    }
  }
  return std::max<size_t>(count, 1);
}

/// For the first `count` of `members`, which run to the end of their cluster.
SharedLoop share_loop(const Pipeline& pipeline, std::span<const Member> members, size_t count) {
  const Stage& last = pipeline.stage(members[count - 1].stage);
  SharedLoop shared{{.extents = last.extents, .loops = last.loops}};
  Body& body = shared.nest.body;
  std::map<int, int> step_of_value;
  for (const Member& member : members.first(count)) {
    const Stage& stage = pipeline.stage(member.stage);
    BodyCopier copier(stage.body.exprs, body, [&](const Expr& copy) {
      const auto known = step_of_value.find(copy.value);
      return copy.kind == Expr::Kind::Load && known != step_of_value.end() ? known->second
                                                                           : kAbsent;
    });
    const int result = step_of_value[stage.value] = copier.copy(stage.results[0]);
    const bool is_read_later = std::ranges::any_of(members.subspan(count), [&](auto& later) {
      return pipeline.stage(later.stage).loads(stage.value);
    });
    if (&stage == &last) {
      shared.nest.results = {result};
    } else if (member.home != Home::Tile || is_read_later || member.phase == Phase::Carried) {
      shared.others.push_back({result, body.add({.kind = Expr::Kind::Load,
                                                 .dtype = body[result].dtype,
                                                 .value = stage.value,
                                                 .index = stage.destination()})});
    }
  }
  return shared;
}

}  // namespace

void group_maps(Schedule& schedule) {
  for (Cluster& cluster : schedule.clusters) {
    std::vector<Section>& sections = cluster.loops.sections;
    for (auto section = sections.begin(); section != sections.end();) {
      const auto members = std::span(cluster.members).subspan(section->first);
      const size_t count = count_members(schedule.pipeline, schedule.plan.slot_of, members);
      if (count > 1) {
        section->count = static_cast<int>(count);
        section->loops = share_loop(schedule.pipeline, members, count);
      }
      section = sections.erase(section + 1, section + section->count);
    }
  }
}

}  // namespace frit::schedule::cpu
