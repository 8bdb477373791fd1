#include "schedule/gpu/contraction.h"

#include <utility>

#include "schedule/gpu/epilogue.h"
#include "schedule/gpu/loops.h"
#include "schedule/gpu/tensor_cores.h"
#include "schedule/layout/contraction.h"

namespace frit::schedule::gpu {

void choose_sides(const Pipeline& pipeline, Stage& stage, int /*wanted*/,
                  const Target& /*target*/) {
  const std::optional<Layout>& layout = pipeline.value(stage.value).layout;
  if (layout && has(stage.rows(), layout->order().back())) {
    swap_sides(stage);
  }
}

void plan_contraction(const Pipeline& pipeline, Stage& stage, const Target& target) {
  stage.loops = {.order = contract_order(stage)};
  const auto cost = [&](int side, AxisSet outer, AxisSet inner) {
    return packing_cost(pipeline, stage.part(stage.results[side], outer | inner), outer, inner,
                        target);
  };
  if (auto& plan = stage.as<Contract>(); !plan.library_call) {
    plan.packing_costs = {cost(0, plan.rows, plan.k), cost(1, plan.k, plan.columns)};
  }
}

void plan_packing(Schedule& schedule) {
  for (Cluster& cluster : schedule.clusters) {
    for (Section& section : cluster.loops.sections) {
      auto* loops = std::get_if<ContractionLoops>(&section.loops);
      for (int side = 0; loops != nullptr && side < 2; ++side) {
        const Member& member = cluster.members[section.first];
        const Stage& stage = schedule.pipeline.stage(member.stage);
        LoopNest nest = stage.operand(side);
        if (choose_core_panels(stage, cluster.tile_shape(member, stage), cluster.block)) {
          nest.results = {
              narrowed(nest.body, nest.results[0], stage.tensor_core()->operands[side])};
          nest.tidy_body();
        }
        nest.loops =
            choose_loops(nest, addresses_in(schedule.pipeline, cluster), {}, schedule.target);
        if (nest.body.size() == 1 && nest.loops.lanes > 1) {  // a plain copy, even of bytes
          nest.loops.lanes = static_cast<int>(Gpu::kVectorBytes / size_of(nest.body[0].dtype));
        }
        loops->packings[side] = {std::move(nest)};
      }
    }
  }
}

}  // namespace frit::schedule::gpu
