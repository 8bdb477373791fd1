#include "schedule/fusion/outgrowing.h"

#include <algorithm>
#include <bit>

namespace frit::schedule {
namespace {

/// Whether each of the reader's tiles would compute a whole symbolic axis for the sake of a part of
/// it, or of a sum over it. A window over such an axis counts too, as the tile is a whole image.
bool computes_too_much(const Pipeline& pipeline, const Cluster& cluster, const Member& producer,
                       const Member& reader) {
  const Stage& producing = pipeline.stage(producer.stage);
  const Stage& reading = pipeline.stage(reader.stage);
  const AxisSet whole = whole_symbolic_axes(producing, producer);
  const AxisSet read_whole = whole_symbolic_axes(reading, reader);
  const bool is_repeated = std::ranges::any_of(reader.spans, [&](const Span& span) {
    return span.tile_axis != kAbsent && !cluster.axes[span.tile_axis].extent.is_constant() &&
           std::ranges::count(producer.spans, span.tile_axis, &Span::tile_axis) == 0;
  });
  return std::ranges::any_of(reading.body.exprs, [&](const Expr& load) {
    if (!load.loads(producing.value)) {
      return false;
    }
    bool wastes = is_repeated && (whole & producing.reduced()) != 0;
    for (int axis = 0; axis < std::ssize(load.index); ++axis) {
      const AxisSet along = reading.body.axes_of(load.index[axis]);
      const bool is_used_whole = along != 0 && (along & ~read_whole) == 0;
      wastes |= has(whole, axis) && !is_used_whole && (is_repeated || std::popcount(along) > 1);
    }
    return wastes;
  });
}

}  // namespace

AxisSet whole_symbolic_axes(const Stage& stage, const Member& member) {
  AxisSet axes = 0;
  for (int axis = 0; axis < stage.rank(); ++axis) {
    const bool is_whole = member.spans[axis].tile_axis == kAbsent;
    axes |= is_whole && !stage.extents[axis].is_constant() ? bit(axis) : 0;
  }
  return axes;
}

bool may_be_mostly_padding(const Pipeline& pipeline, const Cluster& cluster) {
  constexpr int64_t kLeastColumns = 8;
  return std::ranges::any_of(cluster.members, [&](const Member& member) {
    const Stage& stage = pipeline.stage(member.stage);
    return stage.is<Contract>() && (whole_symbolic_axes(stage, member) & stage.rows()) != 0 &&
           !provably_at_most(kLeastColumns, stage.length_of(stage.columns()));
  });
}

bool may_outgrow(const Pipeline& pipeline, const Cluster& cluster) {
  for (const Member& member : cluster.members) {
    const Stage& stage = pipeline.stage(member.stage);
    // The operand that is packed for a few columns has all of the inner ones.
    const AxisSet columns = stage.is<Contract>() ? stage.columns() : 0;
    const AxisSet whole = whole_symbolic_axes(stage, member) & ~stage.reduced();
    if (cluster.axes.empty() && std::popcount(whole_symbolic_axes(stage, member)) > 1) {
      return true;  // one thread would do it all
    }
    const bool has_tile = member.home == Home::Tile || columns != 0;
    if ((whole & columns & (columns - 1)) != 0 || (has_tile && std::popcount(whole) > 1)) {
      return true;
    }
    for (const Member& producer : cluster.members) {
      if (producer.home == Home::Tile && computes_too_much(pipeline, cluster, producer, member)) {
        return true;
      }
    }
  }
  return false;
}

}  // namespace frit::schedule
