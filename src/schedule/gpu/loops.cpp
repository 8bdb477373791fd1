#include "schedule/gpu/loops.h"

#include <algorithm>
#include <utility>

#include "graph/ir/shape.h"
#include "schedule/gpu/block.h"
#include "schedule/target.h"

namespace frit::schedule::gpu {
namespace {

/// More would leave a warp's accesses of wider values too far apart.
constexpr int kMostLanes = 8;
/// Elements this far apart lie in different sectors of memory.
constexpr int64_t kFar = 8;
/// So few elements stay in the first cache however they are read.
constexpr double kSmallTranspose = 4096;

int64_t distance(const LoopNest& nest, const Index& address, int axis) {
  return std::abs(nest.body.stride_hint(address, axis).value_or(INT64_MAX));
}

/// Axes that the address does not vary with go first, and of two equal steps the longer last.
std::vector<int> order_of(const LoopNest& nest, const Index& address) {
  std::vector<int> order = graph::first_axes(nest.rank());
  std::erase_if(order,
                [&](int axis) { return nest.extents[axis] == 1 && axis != nest.ordered_axis(); });
  std::ranges::stable_sort(order, std::greater(), [&](int axis) {
    const int64_t step = distance(nest, address, axis);
    return std::pair(step == 0 ? INT64_MAX : step, -nest.points(bit(axis)));
  });
  return order;
}

bool runs_across(const LoopNest& nest, const Expr& load, const Index& address) {
  const int inner = nest.loops.vector_axis;
  const auto is_long = [&](int axis) { return nest.points(bit(axis)) >= kFar; };
  return load.guard.empty() && (address.axes() & kAnyLoaded) == 0 && address.is_affine() &&
         points_if_large(nest, load.axes) > kSmallTranspose && inner != kAbsent && is_long(inner) &&
         distance(nest, address, inner) >= kFar &&
         std::ranges::any_of(nest.loops.order, [&](int axis) {
           return distance(nest, address, axis) == 1 && is_long(axis);
         });
}

}  // namespace

Loops choose_loops(const LoopNest& nest, const AddressOf& address_of, const Index& destination,
                   const Target& /*target*/) {
  std::vector<std::pair<Index, DType>> accesses{{destination, nest.body[nest.results[0]].dtype}};
  bool has_doubles = false;
  for (const Expr& expr : nest.body.exprs) {
    has_doubles |= expr.dtype == DType::Float64;
    if (expr.kind == Expr::Kind::Load) {
      accesses.emplace_back(address_of(expr), expr.dtype);
    }
  }
  const auto largest = std::ranges::max_element(accesses, {}, [&](const auto& access) {
    return nest.points(nest.body.axes_of(access.first));
  });
  Loops loops{.order = order_of(nest, largest->first)};
  loops.cost_per_point = (nest.body.arithmetic_cost() + 1.0) * (has_doubles ? 2 : 1);
  if (loops.order.empty()) {
    return loops;
  }
  loops.vector_axis = loops.order.back();
  for (const auto& [address, dtype] : accesses) {
    const int64_t step = distance(nest, address, loops.vector_axis);
    loops.cost_per_point += step <= 1 ? 0.5 : 4;
    if (step == 1) {  // a mask of bytes is too little traffic to widen the vectors for
      const auto size = static_cast<int>(dtype == DType::Bool ? 4 : size_of(dtype));
      loops.lanes = std::clamp(Gpu::kVectorBytes / size, loops.lanes, kMostLanes);
    }
  }
  return loops;
}

void separate_transposes(Schedule& schedule) {
  Pipeline& pipeline = schedule.pipeline;
  for (const int id : std::vector(pipeline.order())) {
    for (int step = 0; step < pipeline.stage(id).body.size(); ++step) {
      const Stage& stage = pipeline.stage(id);
      const Expr& load = stage.body[step];
      if (load.kind == Expr::Kind::Load && runs_across(stage, load, pipeline.address(load))) {
        // The copy lies in the order of its reader.
        Stage& copy = pipeline.edit_stage(pipeline.extract_copy(id, step, stage.loops.order));
        copy.loops = choose_loops(copy, pipeline.addresses(), {}, schedule.target);
        copy.loops.transposed_axis = pipeline.value(copy.value).layout->order().back();
        step = -1;  // the steps have new numbers
      }
    }
  }
}

}  // namespace frit::schedule::gpu
