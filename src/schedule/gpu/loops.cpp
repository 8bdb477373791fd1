#include "schedule/gpu/loops.h"

#include <algorithm>
#include <bit>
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

int64_t distance(const Stage& stage, const Index& address, int axis) {
  return std::abs(stage.body.typical_stride(address, axis).value_or(INT64_MAX));
}

/// Axes that the address does not vary with go first, and of two equal steps the longer last.
std::vector<int> order_of(const Stage& stage, const Index& address) {
  std::vector<int> order = graph::first_axes(stage.rank());
  std::erase_if(order, [&](int axis) { return stage.extents[axis] == 1 && axis != stage.axis; });
  std::ranges::stable_sort(order, std::greater(), [&](int axis) {
    const int64_t step = distance(stage, address, axis);
    return std::pair(step == 0 ? INT64_MAX : step, -stage.points(bit(axis)));
  });
  return order;
}

bool runs_across(const Stage& stage, const Expr& load, const Index& address) {
  const int inner = stage.loops.vector_axis;
  const auto is_long = [&](int axis) { return stage.points(bit(axis)) >= kFar; };
  return load.guard.empty() && (address.axes() & kAnyLoaded) == 0 && address.is_affine() &&
         points_if_large(stage, load.axes) > kSmallTranspose && inner != kAbsent &&
         is_long(inner) && distance(stage, address, inner) >= kFar &&
         std::ranges::any_of(stage.loops.order, [&](int axis) {
           return distance(stage, address, axis) == 1 && is_long(axis);
         });
}

/// Returns the stage that makes the copy, which lies in the order of its reader.
int copy_aside(Pipeline& pipeline, int id, int expr) {
  const AxisSet axes = pipeline.stages[id].body[expr].axes;
  std::vector<int> order;
  for (const int axis : pipeline.stages[id].loops.order) {
    if (has(axes, axis)) {
      order.push_back(std::popcount(axes & (bit(axis) - 1)));
    }
  }
  const int copy_id = pipeline.extract(id, expr);
  Stage& copy = pipeline.stages[copy_id];
  ValueInfo& value = pipeline.values[copy.value];
  value.layout = Layout::dense(value.shape, order);
  copy.instructions.clear();
  copy.loops = choose_loops(copy, [&](const Expr& load) { return pipeline.address(load); }, {});
  copy.loops.transposed_axis = order.back();
  return copy_id;
}

}  // namespace

Loops choose_loops(const Stage& stage, const std::function<Index(const Expr&)>& address_of,
                   const Index& destination) {
  std::vector<std::pair<Index, DType>> accesses{{destination, stage.body[stage.results[0]].dtype}};
  bool has_doubles = false;
  for (const Expr& expr : stage.body.exprs) {
    has_doubles |= expr.dtype == DType::Float64;
    if (expr.kind == Expr::Kind::Load) {
      accesses.emplace_back(address_of(expr), expr.dtype);
    }
  }
  const auto largest = std::ranges::max_element(accesses, {}, [&](const auto& access) {
    return stage.points(stage.body.axes_of(access.first));
  });
  Loops loops{.order = order_of(stage, largest->first)};
  loops.cost_per_point = (stage.body.arithmetic_cost() + 1.0) * (has_doubles ? 2 : 1);
  if (loops.order.empty()) {
    return loops;
  }
  loops.vector_axis = loops.order.back();
  for (const auto& [address, dtype] : accesses) {
    const int64_t step = distance(stage, address, loops.vector_axis);
    loops.cost_per_point += step <= 1 ? 0.5 : 4;
    if (step == 1) {  // a mask of bytes is too little traffic to widen the vectors for
      const auto size = static_cast<int>(dtype == DType::Bool ? 4 : size_of(dtype));
      loops.lanes = std::clamp(Gpu::kVectorBytes / size, loops.lanes, kMostLanes);
    }
  }
  return loops;
}

void separate_transposes(Pipeline& pipeline) {
  for (const int id : std::exchange(pipeline.order, {})) {
    for (int expr = 0; expr < pipeline.stages[id].body.size(); ++expr) {
      const Stage& stage = pipeline.stages[id];
      const Expr& load = stage.body[expr];
      if (load.kind == Expr::Kind::Load && runs_across(stage, load, pipeline.address(load))) {
        pipeline.order.push_back(copy_aside(pipeline, id, expr));
        expr = -1;  // the steps have new numbers
      }
    }
    pipeline.order.push_back(id);
  }
}

}  // namespace frit::schedule::gpu
