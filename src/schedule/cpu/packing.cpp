#include "schedule/cpu/packing.h"

#include <algorithm>
#include <bit>
#include <utility>

#include "graph/ir/shape.h"
#include "schedule/cpu/loops.h"
#include "schedule/fusion/fusion.h"
#include "schedule/layout/contraction.h"

namespace frit::schedule {
namespace {

/// Packing ahead takes a pass through memory. It must save this many packings, which are at least
/// this share of a tile's work.
constexpr double kLeastPackings = 4;
constexpr double kLeastShare = 0.06;
/// A copy of this many elements stays in no cache and swells the arena, so it must save more.
constexpr double kLargeCopy = 4 << 20;
constexpr double kLeastShareIfLarge = 0.25;
/// A vector that costs no more than this is only copied, and is hardly faster to read packed.
constexpr double kCostOfACopy = 4;

/// Returns the stage that packs the operand.
int extract_packing(Pipeline& pipeline, int id, const Target& target) {
  Stage& stage = pipeline.stages[id];
  const int lanes = stage.loops.tile.lanes;
  const Expr* plain = plain_load(stage, 1);
  // A 16-bit float stays narrow, and is widened in registers.
  const int packed =
      plain != nullptr ? static_cast<int>(plain - stage.body.exprs.data()) : stage.results[1];
  const int blocked = std::bit_width(stage.columns) - 1;
  std::vector<int> axes = contract_order(stage);
  std::erase_if(axes, [&](int axis) { return has(stage.rows | stage.reduced, axis); });
  std::ranges::copy(order_of_terms(pipeline, stage), std::back_inserter(axes));

  Stage packing;
  Expr load{.kind = Expr::Kind::Load, .dtype = stage.body[packed].dtype};
  std::vector<Index> renamed(stage.rank());
  const auto add_axis = [&](const Dim& extent, Index read_at) {
    if (extent == 1) {
      return Index();
    }
    packing.extents.push_back(extent);
    load.index.push_back(std::move(read_at));
    return packing.position(packing.rank() - 1);
  };
  for (const int axis : axes) {
    const int64_t block = axis == blocked ? lanes : 1;
    renamed[axis] =
        add_axis(ceil_divide(stage.extents[axis], block), stage.position(axis) / block) * block;
  }
  renamed[blocked] = renamed[blocked] + add_axis(lanes, stage.position(blocked) % lanes);
  BodyCopier copier(stage.body.exprs, packing.body, [&](Expr& copy) {
    substitute_axes(copy, [&](const Atom& atom) { return renamed[atom.variable]; });
    if (copy.kind == Expr::Kind::Load && has(copy.axes, blocked) &&
        !has_whole_vectors(stage, lanes)) {
      copy.guard.push_back(Index(stage.extents[blocked] - 1) - renamed[blocked]);
    }
    return kAbsent;
  });
  packing.results = {copier.copy(packed)};
  packing.value = load.value = pipeline.add_value(
      {.dtype = load.dtype,
       .shape = packing.extents,
       .layout = Layout::dense(packing.extents, graph::first_axes(packing.rank())),
       .instruction = pipeline.values[stage.value].instruction,
       .is_packed = true});

  // The left operand may share steps with the right, so those stay as they are.
  const Expr result = stage.body[stage.results[1]];
  stage.results[1] = stage.body.add(std::move(load));
  if (result.dtype != stage.body[stage.results[1]].dtype) {
    stage.results[1] = stage.body.add({.kind = result.kind,
                                       .dtype = result.dtype,
                                       .op = result.op,
                                       .operands = {stage.results[1]}});
  }
  stage.gather_body(std::exchange(stage.body.exprs, {}));
  const int added = pipeline.add_stage(std::move(packing));
  choose_loops(pipeline, added, target);
  choose_loops(pipeline, id, target);
  return added;
}

}  // namespace

void pack_constants(Pipeline& pipeline, const Target& target) {
  for (const int id : std::exchange(pipeline.order, {})) {
    const Stage& stage = pipeline.stages[id];
    if (stage.loops.can_pack_ahead && has_constant_right(pipeline, stage)) {
      pipeline.order.push_back(extract_packing(pipeline, id, target));
    }
    pipeline.order.push_back(id);
  }
}

bool may_pack_ahead(const Pipeline& pipeline, const Cluster& cluster, const Member& member) {
  const Stage& stage = pipeline.stages[member.stage];
  if (!stage.loops.can_pack_ahead || pipeline.values[stage.value].is_constant) {
    return false;
  }
  const Stage operand = stage.part(stage.results[1], ~stage.rows);
  return std::ranges::none_of(cluster.members, [&](const Member& other) {
    return operand.loads(pipeline.stages[other.stage].value);
  });
}

bool pays_to_pack_ahead(const Stage& stage, double rows_in_a_tile) {
  const double share = stage.points(~stage.rows) < kLargeCopy ? kLeastShare : kLeastShareIfLarge;
  return stage.points(stage.rows) >= kLeastPackings * rows_in_a_tile &&
         stage.loops.packing_costs[1] * stage.loops.tile.lanes >
             std::max(kCostOfACopy, share * rows_in_a_tile);
}

void pack_ahead(Pipeline& pipeline, std::vector<Cluster>& clusters, const Target& target) {
  std::vector<std::vector<int>> packings(clusters.size());
  for (size_t place = 0; place < clusters.size(); ++place) {
    const Cluster& cluster = clusters[place];
    for (const Member& member : cluster.members) {
      const Stage& stage = pipeline.stages[member.stage];
      if (may_pack_ahead(pipeline, cluster, member) &&
          pays_to_pack_ahead(
              stage, Stage{.extents = cluster.tile_shape(member, stage)}.points(stage.rows))) {
        packings[place].push_back(extract_packing(pipeline, member.stage, target));
      }
    }
  }
  insert_before(pipeline, clusters, packings, target);
}

}  // namespace frit::schedule
