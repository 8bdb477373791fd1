#include "schedule/cpu/packing.h"

#include <algorithm>
#include <bit>
#include <utility>

#include "graph/ir/shape.h"
#include "schedule/cpu/blocking.h"
#include "schedule/cpu/contraction.h"
#include "schedule/cpu/loops.h"
#include "schedule/fusion/clusters.h"
#include "schedule/layout/contraction.h"
#include "schedule/layout/loop_order.h"

namespace frit::schedule::cpu {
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

/// Gives the right operand a stage that packs it, before `next`.
void extract_packing(Pipeline& pipeline, int id, int next, const Target& target) {
  Stage& stage = pipeline.edit_stage(id);
  const int lanes = stage.contract().tile.lanes;
  const Expr* plain = plain_load(stage, 1);
  // A 16-bit float stays narrow, and is widened in registers.
  const int packed =
      plain != nullptr ? static_cast<int>(plain - stage.body.exprs.data()) : stage.results[1];
  const int blocked = std::bit_width(stage.columns()) - 1;
  std::vector<int> axes = contract_order(stage);
  std::erase_if(axes, [&](int axis) { return has(stage.rows() | stage.reduced(), axis); });
  std::ranges::copy(order_of_k(pipeline, stage), std::back_inserter(axes));

  LoopNest packing;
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
  const int value = load.value = pipeline.add_value(
      {.role = ValueInfo::Packed(),
       .dtype = load.dtype,
       .shape = packing.extents,
       .layout = Layout::dense(packing.extents, graph::first_axes(packing.rank())),
       .instruction = pipeline.value(stage.value).instruction});

  // The left operand may share steps with the right, so those stay as they are.
  const Expr result = stage.body[stage.results[1]];
  stage.results[1] = stage.body.add(std::move(load));
  if (result.dtype != stage.body[stage.results[1]].dtype) {
    stage.results[1] = stage.body.add({.kind = result.kind,
                                       .dtype = result.dtype,
                                       .op = result.op,
                                       .operands = {stage.results[1]}});
  }
  stage.tidy_body();
  schedule::choose_loops(pipeline, pipeline.insert_before(next, std::move(packing), value), target);
  schedule::choose_loops(pipeline, id, target);
}

ContractionLoops::Packing packing_of(const Schedule& schedule, const Cluster& cluster,
                                     const Member& member, int side) {
  const Stage& stage = schedule.pipeline.stage(member.stage);
  const ContractBlocks blocks = block_contraction(stage, schedule.pipeline.value(stage.value).dtype,
                                                  cluster.tile_shape(member, stage));
  const SymbolicStrides& strides = (side == 0 ? blocks.left : blocks.right).strides;
  AxisSet joinable = bit(stage.rank() - 1);
  for (int axis = stage.rank() - 1;
       has(stage.reduced(), axis - 1) && cluster.is_whole(member, axis) &&
       provably_at_most(stage.extents[axis], blocks.lengths[axis]) &&
       strides[axis - 1] == strides[axis] * stage.extents[axis];
       --axis) {
    joinable |= bit(axis - 1);
  }
  const AddressOf address_of = addresses_in(schedule.pipeline, cluster);
  LoopNest nest = stage.part(stage.results[side],
                             stage.reduced() | (side == 0 ? stage.rows() : stage.columns()));
  const AxisSet joined = join_axes(nest, joinable, address_of);
  const Index panel = Layout::strided(nest.extents, strides).address(nest.positions());
  nest.loops = choose_loops(nest, address_of, panel, schedule.target);
  return {std::move(nest), joined};
}

}  // namespace

void pack_constants(Schedule& schedule) {
  Pipeline& pipeline = schedule.pipeline;
  for (const int id : std::vector(pipeline.order())) {
    const Stage& stage = pipeline.stage(id);
    if (stage.is<Contract>() && stage.contract().can_pack_ahead &&
        has_constant_right(pipeline, stage)) {
      extract_packing(pipeline, id, id, schedule.target);
    }
  }
}

bool may_pack_ahead(const Pipeline& pipeline, const Cluster& cluster, const Member& member) {
  const Stage& stage = pipeline.stage(member.stage);
  if (!stage.is<Contract>() || !stage.contract().can_pack_ahead ||
      pipeline.value(stage.value).is_constant) {
    return false;
  }
  const LoopNest operand = stage.operand(1);
  return std::ranges::none_of(cluster.members, [&](const Member& other) {
    return operand.loads(pipeline.stage(other.stage).value);
  });
}

bool pays_to_pack_ahead(const Stage& stage, double rows_in_a_tile) {
  const double share = stage.points(~stage.rows()) < kLargeCopy ? kLeastShare : kLeastShareIfLarge;
  return stage.points(stage.rows()) >= kLeastPackings * rows_in_a_tile &&
         stage.contract().packing_costs[1] * stage.contract().tile.lanes >
             std::max(kCostOfACopy, share * rows_in_a_tile);
}

void pack_ahead(Schedule& schedule) {
  Pipeline& pipeline = schedule.pipeline;
  for (const Cluster& cluster : schedule.clusters) {
    for (const Member& member : cluster.members) {
      const Stage& stage = pipeline.stage(member.stage);
      if (may_pack_ahead(pipeline, cluster, member) &&
          pays_to_pack_ahead(stage,
                             points_along(cluster.tile_shape(member, stage), stage.rows()))) {
        extract_packing(pipeline, member.stage, cluster.members[0].stage, schedule.target);
      }
    }
  }
  cluster_new_stages(schedule);
}

void plan_packing(Schedule& schedule) {
  for (Cluster& cluster : schedule.clusters) {
    for (Section& section : cluster.loops.sections) {
      const Member& member = cluster.members[section.first];
      auto* loops = std::get_if<ContractionLoops>(&section.loops);
      for (int side = 0; loops != nullptr && side < 2; ++side) {
        if (!schedule.pipeline.stage(member.stage).contract().reads_in_place[side]) {
          loops->packings[side] = packing_of(schedule, cluster, member, side);
        }
      }
    }
  }
}

}  // namespace frit::schedule::cpu
