#include "schedule/tiling/kernel_loops.h"

#include <algorithm>
#include <bit>
#include <utility>

#include "schedule/backend.h"

namespace frit::schedule {
namespace {

LoopNest with_loops(LoopNest nest, const AddressOf& address_of, const Index& destination,
                    const Target& target) {
  nest.loops = backend_of(target).choose_loops(nest, address_of, destination, target);
  return nest;
}

LoopNest fill_of(const Schedule& schedule, const Member& member, double number) {
  const ValueInfo& value = schedule.pipeline.result_of(member.stage);
  LoopNest fill{.extents = value.shape};
  fill.results = {fill.body.constant(number, value.dtype)};
  if (!backend_of(schedule.target).has_cached_scratch) {
    // Each thread then fills the elements that it goes on to carry.
    fill.loops = schedule.pipeline.stage(member.stage).loops;
    return fill;
  }
  const Index destination = member.tile_layout.address(fill.positions());
  return with_loops(std::move(fill), nullptr, destination, schedule.target);
}

LoopNest copy_out_of(const Schedule& schedule, const Member& member) {
  const Stage& stage = schedule.pipeline.stage(member.stage);
  const ValueInfo& value = schedule.pipeline.value(stage.value);
  LoopNest copy =
      copy_of(stage.value, value.dtype,
              {stage.extents.begin(), stage.extents.begin() + std::countr_zero(stage.reduced())});
  // A tile has room for one chunk's partial results.
  copy.body.exprs[0].index.resize(value.shape.size());
  const Index destination = schedule.pipeline.address(copy.body[0]);
  const auto in_tile = [&](const Expr& load) { return member.tile_layout.address(load.index); };
  return with_loops(std::move(copy), in_tile, destination, schedule.target);
}

Section section_of(const Schedule& schedule, const Cluster& cluster, int place) {
  const Member& member = cluster.members[place];
  const Stage& stage = schedule.pipeline.stage(member.stage);
  Section section{place};
  for (int step = 0; step < stage.body.size(); ++step) {
    if (stage.body[step].reports()) {
      section.checks.push_back(with_loops(stage.part(step, stage.body[step].axes),
                                          addresses_in(schedule.pipeline, cluster), {},
                                          schedule.target));
    }
  }
  if (stage.is<Contract>()) {
    auto& loops = section.loops.emplace<ContractionLoops>();
    if (member.home != Home::Tile && member.tile_offset != kAbsent) {
      loops.copy_out = copy_out_of(schedule, member);
    }
  }
  return section;
}

}  // namespace

void choose_kernel_loops(Schedule& schedule) {
  for (Cluster& cluster : schedule.clusters) {
    if (schedule.pipeline.stage(cluster.members[0].stage).library_call() != nullptr) {
      continue;
    }
    for (int place = 0; place < std::ssize(cluster.members); ++place) {
      cluster.loops.sections.push_back(section_of(schedule, cluster, place));
      const Member& member = cluster.members[place];
      if (member.phase == Phase::Carried) {
        cluster.loops.starts.push_back({place, fill_of(schedule, member, member.start)});
      }
      if (member.restart) {
        cluster.loops.restarts.push_back({place, fill_of(schedule, member, *member.restart)});
      }
    }
  }
}

}  // namespace frit::schedule
