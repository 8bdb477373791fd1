#include "schedule/cpu/packing.h"

#include <algorithm>
#include <utility>

#include "schedule/cpu/blocking.h"
#include "schedule/cpu/contraction.h"
#include "schedule/cpu/loops.h"
#include "schedule/cpu/packed_operand.h"
#include "schedule/fusion/clusters.h"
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
      pack_operand(pipeline, id, id, schedule.target);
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
        pack_operand(pipeline, member.stage, cluster.members[0].stage, schedule.target);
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
