#include "schedule/memory/scratch.h"

#include <vector>

#include "schedule/memory/arena.h"

namespace frit::schedule {
namespace {

/// Neighbouring Maps of one shape count as one step, since they may run in one loop.
std::vector<int> steps_of_members(const Pipeline& pipeline, const Cluster& cluster) {
  std::vector<int> steps{0};
  for (size_t next = 1; next < cluster.members.size(); ++next) {
    const Stage& a = pipeline.stage(cluster.members[next - 1].stage);
    const Stage& b = pipeline.stage(cluster.members[next].stage);
    const bool may_join = a.is<Map>() && b.is<Map>() && a.extents == b.extents &&
                          cluster.members[next - 1].spans == cluster.members[next].spans;
    steps.push_back(steps.back() + (may_join ? 0 : 1));
  }
  return steps;
}

}  // namespace

void assign_scratch(const Pipeline& pipeline, Cluster& cluster, const ScratchRule& rule) {
  std::vector<Lifetime> pieces;
  std::vector<Dim*> offsets;
  const std::vector<int> steps = steps_of_members(pipeline, cluster);
  for (int place = 0; place < std::ssize(cluster.members); ++place) {
    Member& member = cluster.members[place];
    const Stage& stage = pipeline.stage(member.stage);
    const auto reserve = [&](Dim& offset, const Dim& bytes, int first, int last) {
      if (bytes != 0) {
        pieces.push_back({bytes, first, last});
        offsets.push_back(&offset);
      }
    };
    int last_reader = place;
    for (int later = place; member.home == Home::Tile && later < std::ssize(cluster.members);
         ++later) {
      last_reader =
          pipeline.stage(cluster.members[later].stage).loads(stage.value) ? later : last_reader;
    }
    ScratchNeeds needs =
        rule(member, stage, pipeline.value(stage.value), cluster.tile_shape(member, stage));
    member.tile_layout = std::move(needs.tile_layout);
    if (member.phase == Phase::Carried) {
      reserve(member.tile_offset, needs.tile_bytes, 0, steps.back());
    } else {
      reserve(member.tile_offset, needs.tile_bytes, steps[place], steps[last_reader]);
    }
    reserve(member.work_offset, needs.work_bytes, steps[place], steps[place]);
  }
  const ArenaLayout layout = assign_offsets(pieces);
  for (size_t piece = 0; piece < pieces.size(); ++piece) {
    *offsets[piece] = layout.offsets[piece];
  }
  cluster.scratch_bytes = layout.bytes;
}

ScratchNeeds dense_tile(const Stage& stage, const ValueInfo& value, const Shape& lengths,
                        Dim (*pitch_of)(const Dim& elements, DType dtype)) {
  Shape shape(lengths.begin(), lengths.begin() + value.shape.rank());
  const std::vector<int> order = value.layout->order();
  if (stage.is<Sort>()) {
    shape[stage.ordered_axis()] = value.shape[stage.ordered_axis()];
  }
  if (stage.loops.transposed_axis != kAbsent && !order.empty()) {
    shape[order.back()] = pitch_of(shape[order.back()], value.dtype);
  }
  const Layout layout = Layout::dense(shape, order);
  return {layout, layout.span() * size_of(value.dtype)};
}

}  // namespace frit::schedule
