#include "schedule/skipping.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <ranges>

#include "schedule/masked_values.h"

namespace frit::schedule {
namespace {

/// Along so short an axis there is little to skip, and constant bounds are worth more.
constexpr int64_t kShortestAxis = 2 * Limit::kGranule;

bool can_end_early(const Cluster& cluster, const Member& member, int axis) {
  const int tile_axis = member.spans[axis].tile_axis;
  return tile_axis == kAbsent || !cluster.axes[tile_axis].is_cut() ||
         cluster.axes[tile_axis].streams;
}

void limit_reduction(const Pipeline& pipeline, const Cluster& cluster, Member& member,
                     std::span<const std::vector<Masked>> of_results) {
  const Stage& stage = pipeline.stages[member.stage];
  const DType dtype = pipeline.values[stage.value].dtype;
  // Packed terms leave no gaps only if the outermost reduced axis is the one to end early.
  const int axis = std::countr_zero(stage.reduced);
  if (stage.reduced == 0 || !can_end_early(cluster, member, axis) ||
      provably_at_most(stage.extents[axis], kShortestAxis)) {
    return;
  }
  const auto identity =
      of_results.size() == 2
          ? 0.0
          : graph::from_bits(graph::identity_of(stage.combiner, dtype), dtype).to<double>();
  for (const auto& [condition, fill, along] : std::views::join(of_results)) {
    if (is_floating(dtype) && fill.to<double>() == identity && has(along, axis) &&
        (condition.axes() & stage.reduced) == bit(axis) && condition.stride(axis) == Dim(-1)) {
      member.limit = {axis, condition + stage.position(axis)};
    }
  }
}

/// A reader's limit, in the axes of the member whose tile it loads.
std::optional<Limit> as_producers(const Limit& limit, const Stage& reader, const Member& reading,
                                  const Expr& load, const Stage& producer,
                                  const Member& producing) {
  const auto producers_axis = [&](int axis) {
    const auto found = std::ranges::find(load.index, reader.position(axis));
    const auto own = static_cast<int>(found - load.index.begin());
    const bool is_same = found != load.index.end() &&
                         producer.extents[own] == reader.extents[axis] &&
                         producing.spans[own].tile_axis == reading.spans[axis].tile_axis &&
                         !producing.spans[own].has_halo() && !reading.spans[axis].has_halo();
    return is_same ? own : kAbsent;
  };
  Limit own{producers_axis(limit.axis)};
  bool is_mapped = own.axis != kAbsent;
  own.last = limit.last.substitute([&](const Atom& atom) {
    const int axis = producers_axis(atom.variable);
    is_mapped &= axis != kAbsent;
    return axis == kAbsent ? Index() : producer.position(axis);
  });
  return is_mapped ? std::optional(own) : std::nullopt;
}

/// A tile ends where all the loads of it do.
void limit_tile(const Pipeline& pipeline, const Cluster& cluster, Member& member) {
  const Stage& producer = pipeline.stages[member.stage];
  std::optional<Limit> shared;
  for (const Member& reading : cluster.members) {
    const Stage& reader = pipeline.stages[reading.stage];
    for (const Expr& load : reader.body.exprs) {
      if (load.kind != Expr::Kind::Load || load.value != producer.value) {
        continue;
      }
      const std::optional<Limit> own =
          reading.limit ? as_producers(*reading.limit, reader, reading, load, producer, member)
                        : std::nullopt;
      if (!own || !has(producer.independent_axes(), own->axis) || (shared && shared != own)) {
        return;
      }
      shared = own;
    }
  }
  member.limit = shared;
}

void find_empty_tiles(const Pipeline& pipeline, Cluster& cluster,
                      const std::vector<std::vector<std::vector<Masked>>>& masked) {
  for (Member& member : cluster.members) {
    const Stage& stage = pipeline.stages[member.stage];
    if (!stage.checks.empty()) {
      std::ranges::for_each(cluster.members, [](Member& each) { each.adds_if.clear(); });
      return;
    }
    for (const Masked& operand : std::views::join(masked[member.stage])) {
      const auto fill = operand.fill.to<double>();
      if (cluster.stream && cluster.is_streaming()
              ? member.stage == cluster.stream->peak && fill == -INFINITY &&
                    has(operand.along, stage.rank() - 1)
              : stage.kind == Stage::Kind::Contract && fill == 0) {
        member.adds_if.push_back(operand.condition);
      }
    }
  }
}

}  // namespace

void skip_masked(const Pipeline& pipeline, std::span<Cluster> clusters, const Target& target) {
  const auto masked = masked_results(pipeline);
  for (Cluster& cluster : clusters) {
    if (cluster.is_sequential) {
      find_empty_tiles(pipeline, cluster, masked);
    }
    if (target.gpu) {
      continue;
    }
    bool has_limits = false;
    for (Member& member : std::views::reverse(cluster.members)) {
      limit_reduction(pipeline, cluster, member, masked[member.stage]);
      if (has_limits && !member.limit && member.home == Home::Tile) {
        limit_tile(pipeline, cluster, member);
      }
      has_limits |= member.limit.has_value();
    }
  }
}

}  // namespace frit::schedule
