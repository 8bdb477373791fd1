#include "schedule/layout/loop_order.h"

#include <algorithm>

#include "graph/ir/shape.h"
#include "schedule/backend.h"

namespace frit::schedule {

AxisSet axes_to_unroll(const LoopNest& nest, AxisSet axes) {
  constexpr int kMostCopies = 8;
  AxisSet deciding = 0;
  for (const Expr& expr : nest.body.exprs) {
    deciding |= expr.kind == Expr::Kind::Position || expr.kind == Expr::Kind::Holds ? expr.axes : 0;
  }
  AxisSet unrolled = 0;
  for (int axis = nest.rank() - 1; axis >= 0; --axis) {
    if (has(deciding & axes, axis) && nest.extents[axis].is_constant() &&
        nest.points(unrolled | bit(axis)) <= kMostCopies) {
      unrolled |= bit(axis);
    }
  }
  return unrolled;
}

std::vector<int> axes_by_stride(const LoopNest& nest, AxisSet axes, const Index& address) {
  std::vector<int> order = graph::first_axes(nest.rank());
  std::erase_if(order, [&](int axis) { return !has(axes, axis); });
  std::ranges::stable_sort(order, std::greater(), [&](int axis) {
    const int64_t stride = std::abs(nest.body.stride_hint(address, axis).value_or(0));
    return stride == 0 ? INT64_MAX : stride;
  });
  return order;
}

std::vector<int> order_by_stride(const LoopNest& nest, std::span<const Index> addresses,
                                 bool reuse) {
  std::vector<int> order = graph::first_axes(nest.rank());
  const auto largest = std::ranges::max_element(
      addresses, {}, [&](const Index& address) { return nest.points(nest.body.axes_of(address)); });
  if (largest == addresses.end() ||
      (!reuse && nest.body.axes_of(*largest) != nest.all_axes() && nest.reduced() == 0)) {
    return order;
  }
  std::vector<int64_t> strides;
  for (const int axis : order) {
    const int64_t stride = std::abs(nest.body.stride_hint(*largest, axis).value_or(INT64_MAX));
    strides.push_back(stride == 0 && !reuse ? INT64_MAX : stride);
  }
  std::ranges::stable_sort(order, std::greater(), [&](int axis) { return strides[axis]; });
  return order;
}

std::vector<int> order_of_reads(const Pipeline& pipeline, const LoopNest& nest) {
  std::vector<Index> addresses;
  for (const Expr& expr : nest.body.exprs) {
    if (expr.kind == Expr::Kind::Load) {
      addresses.push_back(pipeline.address(expr));
    }
  }
  return order_by_stride(nest, addresses, false);
}

bool axes_join(const LoopNest& nest, std::span<const Index> indices, int outer, int inner) {
  const bool is_ordered = outer == nest.ordered_axis() || inner == nest.ordered_axis();
  return has(nest.reduced(), outer) == has(nest.reduced(), inner) && !is_ordered &&
         std::ranges::all_of(indices, [&](const Index& index) {
           const std::optional<Dim> step = nest.body.exact_stride(index, inner);
           return step && nest.body.exact_stride(index, outer) == *step * nest.extents[inner];
         });
}

void choose_loops(Pipeline& pipeline, int id, const Target& target) {
  const Backend& backend = backend_of(target);
  Stage& stage = pipeline.edit_stage(id);
  if (stage.is<Contract>()) {
    backend.plan_contraction(pipeline, stage, target);
  } else {
    stage.loops =
        backend.choose_loops(stage, pipeline.addresses(), pipeline.destination(stage), target);
  }
}

void choose_all_loops(Schedule& schedule) {
  for (const int id : schedule.pipeline.order()) {
    choose_loops(schedule.pipeline, id, schedule.target);
  }
}

}  // namespace frit::schedule
