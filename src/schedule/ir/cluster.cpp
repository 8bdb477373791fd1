#include "schedule/ir/cluster.h"

#include <algorithm>

#include "graph/ir/shape.h"

namespace frit::schedule {

Dim TileAxis::chunk_for(const Dim& chunks) const {
  constexpr int64_t kMostPartialBytes = 8 << 20;
  const Dim room = kMostPartialBytes / max(summed_bytes, 1);
  return round_up(ceil_divide(extent, max(min(chunks, room), 2)), size);
}

std::vector<int> Cluster::stages() const {
  std::vector<int> stages(members.size());
  std::ranges::transform(members, stages.begin(), &Member::stage);
  return stages;
}

Dim Cluster::tasks() const {
  Dim tasks = 1;
  for (const TileAxis& axis : axes) {
    tasks *= ceil_divide(axis.extent, axis.chunk);
  }
  return tasks;
}

Dim Cluster::workers() const {
  return min(worthwhile_workers.value_or(estimate.workers), estimate.workers);
}

int Cluster::accumulated_axis() const {
  const auto found = std::ranges::find_if(
      axes, [](const TileAxis& axis) { return axis.reduces && axis.is_cut(); });
  return found == axes.end() || is_sequential ? kAbsent : static_cast<int>(found - axes.begin());
}

bool Cluster::is_online() const {
  return std::ranges::any_of(axes,
                             [](const auto& axis) { return axis.is_online && axis.is_cut(); });
}

double Cluster::share_of(const Member& member) const {
  const auto along = std::ranges::find_if(axes, &TileAxis::is_online);
  return member.phase == Phase::Last && along != axes.end()
             ? 1 / static_cast<double>(ceil_divide(along->extent, along->size))
             : 1;
}

bool Cluster::is_whole(const Member& member, int axis) const {
  const int tile_axis = member.spans[axis].tile_axis;
  return (tile_axis == kAbsent || !axes[tile_axis].is_cut()) &&
         !(member.limit && member.limit->axis == axis);
}

Shape Cluster::tile_shape(const Member& member, const Stage& stage) const {
  Shape lengths = stage.extents;
  for (int axis = 0; axis < stage.rank(); ++axis) {
    const Span& span = member.spans[axis];
    if (span.tile_axis != kAbsent && axes[span.tile_axis].is_cut()) {
      const Dim covered = span.length_for(axes[span.tile_axis].size);
      lengths[axis] =
          provably_at_most(lengths[axis], covered) ? lengths[axis] : graph::grouped(covered);
    }
  }
  return lengths;
}

void Cluster::tile_lengths(const Member& member, const Stage& stage,
                           std::vector<int64_t>& lengths) const {
  lengths.assign(stage.extents.begin(), stage.extents.end());
  for (size_t axis = 0; axis < lengths.size(); ++axis) {
    const Span& span = member.spans[axis];
    if (span.tile_axis != kAbsent && axes[span.tile_axis].is_cut()) {
      lengths[axis] = std::min(lengths[axis], span.length_for(axes[span.tile_axis].size.value()));
    }
  }
}

bool is_symbolic(const Pipeline& pipeline, const Cluster& cluster) {
  return !std::ranges::all_of(cluster.members, [&](const Member& member) {
    return graph::is_constant(pipeline.stage(member.stage).extents);
  });
}

std::vector<Traffic> traffic_of(const Dataflow& flow, const Cluster& cluster) {
  std::vector<Traffic> all;
  for (int place = 0; const Member& member : cluster.members) {
    for (const Dependency& access : flow.dependencies[member.stage]) {
      if (access.kind != Dependency::Kind::Ordering) {
        const auto known = std::ranges::find(all, access.value, &Traffic::value);
        const bool in_scratch = access.writes && member.home == Home::Tile;
        (known == all.end() ? all.emplace_back(Traffic{access.value, in_scratch}) : *known)
            .accesses.emplace_back(place, &access);
      }
    }
    ++place;
  }
  return all;
}

AddressOf addresses_in(const Pipeline& pipeline, const Cluster& cluster) {
  return [&](const Expr& load) {
    const auto member =
        std::ranges::find(cluster.members, pipeline.producer(load.value), &Member::stage);
    return member != cluster.members.end() && member->home == Home::Tile
               ? member->tile_layout.address(load.index) / load.terms
               : pipeline.address(load);
  };
}

}  // namespace frit::schedule
