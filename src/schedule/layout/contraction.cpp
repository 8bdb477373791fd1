#include "schedule/layout/contraction.h"

#include <algorithm>
#include <utility>

#include "graph/ir/shape.h"
#include "schedule/backend.h"

namespace frit::schedule {

std::vector<int> contract_order(const LoopNest& nest) {
  std::vector<int> order = graph::first_axes(nest.rank());
  for (const AxisSet later : {nest.rows(), nest.columns(), nest.reduced()}) {
    std::ranges::stable_partition(order, [&](int axis) { return !has(later, axis); });
  }
  return order;
}

void swap_sides(LoopNest& nest) {
  std::swap(nest.as<Contract>().rows, nest.as<Contract>().columns);
  std::swap(nest.results[0], nest.results[1]);
  nest.first_operand ^= 1;
}

double packing_cost(const Pipeline& pipeline, const LoopNest& operand, AxisSet outer, AxisSet inner,
                    const Target& target) {
  Index panel;
  for (const AxisSet axes : {outer, inner}) {
    panel = panel * 2;  // the rows of a panel are padded
    for (int axis = 0; axis < operand.rank(); ++axis) {
      panel = has(axes, axis) ? panel * operand.extents[axis] + operand.position(axis) : panel;
    }
  }
  return backend_of(target)
      .choose_loops(operand, pipeline.addresses(), panel, target)
      .cost_per_point;
}

}  // namespace frit::schedule
