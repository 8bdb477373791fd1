#include "schedule/ir/cluster.h"

#include <algorithm>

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

bool Cluster::is_streaming() const {
  return std::ranges::any_of(axes, [](const auto& axis) { return axis.streams && axis.is_cut(); });
}

double Cluster::share_of(const Member& member) const {
  const auto along = std::ranges::find_if(axes, &TileAxis::streams);
  return member.turn == Turn::Last && along != axes.end()
             ? 1 / static_cast<double>(ceil_divide(along->extent, along->size))
             : 1;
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

}  // namespace frit::schedule
