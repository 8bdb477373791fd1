#include "schedule/cluster.h"

#include <algorithm>

namespace frit::schedule {

int64_t Cluster::tasks() const {
  int64_t tasks = 1;
  for (const TileAxis& axis : axes) {
    tasks *= ceil_divide(axis.extent, axis.chunk);
  }
  return tasks;
}

int Cluster::accumulated_axis() const {
  const auto found = std::ranges::find_if(
      axes, [](const TileAxis& axis) { return axis.reduces && axis.is_cut(); });
  return found == axes.end() ? kAbsent : static_cast<int>(found - axes.begin());
}

void Cluster::tile_lengths(const Member& member, const Stage& stage,
                           std::vector<int64_t>& lengths) const {
  lengths.assign(stage.extents.begin(), stage.extents.end());
  for (size_t axis = 0; axis < lengths.size(); ++axis) {
    const Span& span = member.spans[axis];
    if (span.tile_axis != kAbsent && axes[span.tile_axis].is_cut()) {
      lengths[axis] = std::min(lengths[axis], axes[span.tile_axis].size + span.high - span.low);
    }
  }
}

}  // namespace frit::schedule
