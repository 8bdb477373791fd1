#include "schedule/gpu/staging.h"

#include <algorithm>
#include <ranges>
#include <utility>

#include "graph/ir/shape.h"
#include "schedule/gpu/loops.h"

namespace frit::schedule::gpu {
namespace {

/// The axes of the stage along which a load of `value` moves, from the slowest to the fastest.
std::vector<int> axes_of_read(const Pipeline& pipeline, const Stage& stage, const Expr& load) {
  const Dependency read = access_at(pipeline, stage, load.value, pipeline.address(load));
  std::vector<int> axes;
  std::ranges::transform(std::views::reverse(read.axes), std::back_inserter(axes),
                         &Dependency::Axis::id);
  return axes;
}

/// The member that copies what `reader` loads of the value.
Member make_copy(Pipeline& pipeline, const Member& reader, int value, const Target& target) {
  const Stage& stage = pipeline.stage(reader.stage);
  Expr load =
      *std::ranges::find_if(stage.body.exprs, [&](const Expr& expr) { return expr.loads(value); });
  Member member{.home = Home::Tile, .phase = reader.phase};
  LoopNest copy;
  std::vector<Index> renamed(stage.rank());
  for (const int axis : axes_of_read(pipeline, stage, load)) {
    renamed[axis] = Index::axis(copy.rank(), stage.extents[axis]);
    copy.extents.push_back(stage.extents[axis]);
    member.spans.push_back(reader.spans[axis]);
  }
  substitute_axes(load, [&](const Atom& atom) { return renamed[atom.variable]; });
  const int copied =
      pipeline.add_value({.dtype = load.dtype,
                          .shape = copy.extents,
                          .layout = Layout::dense(copy.extents, graph::first_axes(copy.rank())),
                          .instruction = pipeline.value(value).instruction});
  copy.results = {copy.body.add(std::move(load))};
  copy.loops = choose_loops(copy, pipeline.addresses(), {}, target);
  member.stage = pipeline.insert_before(reader.stage, std::move(copy), copied);
  return member;
}

void stage_value(Pipeline& pipeline, Cluster& cluster, int value, const Target& target) {
  const auto first = std::ranges::find_if(cluster.members, [&](const Member& member) {
    return pipeline.stage(member.stage).loads(value);
  });
  const Member copy = make_copy(pipeline, *first, value, target);
  for (const Member& member : cluster.members) {
    Stage& stage = pipeline.edit_stage(member.stage);
    for (Expr& load : stage.body.exprs) {
      if (load.loads(value)) {
        const std::vector<int> axes = axes_of_read(pipeline, stage, load);
        load.value = pipeline.stage(copy.stage).value;
        load.index.resize(axes.size());
        std::ranges::transform(axes, load.index.begin(),
                               [&](int axis) { return stage.position(axis); });
      }
    }
  }
  cluster.members.insert(first, copy);
}

}  // namespace

bool is_read_in_step(const Dataflow& flow, const Cluster& cluster, int value) {
  const Member* first = nullptr;
  const Dependency* model = nullptr;
  for (const Member& member : cluster.members) {
    const Stage& stage = flow.pipeline.stage(member.stage);
    const auto in_step = [&](const Dependency::Axis& a, const Dependency::Axis& b) {
      return a.stride == b.stride && a.extent == b.extent && !member.spans[a.id].has_halo() &&
             member.spans[a.id].tile_axis == first->spans[b.id].tile_axis;
    };
    for (const Dependency& access : flow.dependencies[member.stage]) {
      if (access.value != value) {
        continue;
      }
      first = first == nullptr ? &member : first;
      model = model == nullptr ? &access : model;
      if (!access.reads() || access.kind != Dependency::Kind::Indexed ||
          access.offset != model->offset ||
          !std::ranges::equal(access.axes, model->axes, in_step)) {
        return false;
      }
    }
    if (std::ranges::any_of(stage.body.exprs, [&](const Expr& expr) {
          return expr.loads(value) && !expr.guard.empty();
        })) {
      return false;
    }
  }
  return true;
}

void stage_rereads(Schedule& schedule) {
  for (Cluster& cluster : schedule.clusters) {
    for (const int value : cluster.block.staged) {
      stage_value(schedule.pipeline, cluster, value, schedule.target);
    }
  }
}

}  // namespace frit::schedule::gpu
