#include "schedule/cpu/contraction.h"

#include <algorithm>
#include <bit>
#include <cmath>

#include "graph/ir/shape.h"
#include "schedule/cpu/blocking.h"
#include "schedule/cpu/constants.h"
#include "schedule/cpu/loops.h"
#include "schedule/layout/contraction.h"
#include "schedule/layout/loop_order.h"
#include "schedule/lower/inlining.h"

namespace frit::schedule::cpu {
namespace {

/// For each element of a result that is transposed on its way out.
constexpr double kTransposingCost = 1.5;
/// The estimate is rough, so the sides of a contraction swap only for this much.
constexpr double kClearGain = 1.03;
/// Positions of K that lie further apart than this many bytes use too few of a cache's sets.
constexpr int64_t kWidestPitch = 256;

int innermost(AxisSet axes) { return std::bit_width(axes) - 1; }

/// What a load must step evenly through. Coordinates whose digits join in a slot may not do so in a
/// tile, whose rows are padded.
std::vector<Index> indices_of(const Pipeline& pipeline, const Expr& load) {
  return pipeline.value(load.value).pinned || pipeline.value(load.value).input() != kAbsent
             ? std::vector{pipeline.address(load)}
             : load.index;
}

/// The address of a plain load that moves evenly along K.
std::optional<Index> plain_address(const Pipeline& pipeline, const Stage& stage, int side) {
  const Expr* load = plain_load(stage, side);
  const auto is_even = [&](const Index& index) {
    return (index.axes() & kAnyLoaded) == 0 &&
           std::ranges::all_of(graph::first_axes(stage.rank()), [&](int axis) {
             return !has(stage.reduced(), axis) || index.stride(axis);
           });
  };
  return load != nullptr && std::ranges::all_of(indices_of(pipeline, *load), is_even)
             ? std::optional(pipeline.address(*load))
             : std::nullopt;
}

int64_t least_stride(const LoopNest& stage, AxisSet axes, const Index& address) {
  const int axis = axes_by_stride(stage, axes, address).back();
  return std::abs(stage.body.stride_hint(address, axis).value_or(INT64_MAX));
}

bool reads_left_in_place(const Pipeline& pipeline, const Stage& stage) {
  const std::optional<Index> address = plain_address(pipeline, stage, 0);
  return address && stage.body[stage.results[0]].kind == Expr::Kind::Load &&
         least_stride(stage, stage.reduced(), *address) <= 2;
}

/// The right operand's largest load of a packed value, or null.
const Expr* packed_load(const Pipeline& pipeline, const Stage& stage) {
  const Expr* largest = nullptr;
  for (const Expr& expr : stage.body.exprs) {
    if (expr.kind == Expr::Kind::Load && pipeline.value(expr.value).is_packed() &&
        (largest == nullptr || stage.points(expr.axes) > stage.points(largest->axes))) {
      largest = &expr;
    }
  }
  return largest;
}

/// Blocks with a scale come within the other K axes, and in both the unrolled axes come last.
void nest_k_axes(const Stage& stage, std::span<int> k) {
  for (const AxisSet later : {stage.loops.unrolled, stage.block_axes()}) {
    std::ranges::stable_partition(k, [&](int axis) { return !has(later, axis); });
  }
}

bool has_vectors_in_place(const Pipeline& pipeline, const Stage& stage, int lanes) {
  const std::optional<Index> address = plain_address(pipeline, stage, 1);
  if (!address) {
    return false;
  }
  const Expr& load = *plain_load(stage, 1);
  const int across = innermost(stage.columns());
  const std::vector<Index> indices = indices_of(pipeline, load);
  const auto runs_across = [&](const Index& index) { return has(index.axes(), across); };
  return has_whole_vectors(stage, lanes) && std::ranges::all_of(indices, &Index::is_affine) &&
         std::ranges::count_if(indices, runs_across) == 1 && address->stride(across) == Dim(1) &&
         least_stride(stage, stage.reduced(), *address) <= kWidestPitch / size_of(load.dtype);
}

bool can_pack_ahead(const Pipeline& pipeline, const Stage& stage, int lanes) {
  const LoopNest operand = stage.operand(1);
  const bool is_checked =
      std::ranges::count(operand.body.exprs, Expr::Kind::Check, &Expr::kind) != 0;
  // A window or a broadcast would be stored at many times its size.
  const bool inflates = std::ranges::none_of(operand.body.exprs, [&](const Expr& expr) {
    const double codes =
        is_integer(expr.dtype) ? 8.0 * static_cast<double>(size_of(expr.dtype)) : 2;
    return expr.kind == Expr::Kind::Load &&
           codes * static_cast<double>(size_hint(pipeline.value(expr.value).shape.numel())) >=
               operand.points();
  });
  return !is_checked && !inflates && graph::is_constant(operand.extents) &&
         (std::has_single_bit(stage.columns()) || has_whole_vectors(stage, lanes));
}

/// Whether the left operand's neighbours in memory are rows, so that it is best packed that way.
bool has_contiguous_rows(const Pipeline& pipeline, const Stage& stage) {
  const LoopNest operand = stage.operand(0);
  return std::ranges::any_of(operand.body.exprs, [&](const Expr& expr) {
    return expr.kind == Expr::Kind::Load && (expr.axes & stage.reduced()) != 0 &&
           stage.rows() != 0 &&
           stage.body.stride_of(pipeline.address(expr), innermost(stage.rows())) == 1 &&
           least_stride(operand, stage.reduced(), pipeline.address(expr)) > 1;
  });
}

double cost_of_packing(const Pipeline& pipeline, const Stage& stage, int side,
                       const Target& target) {
  const AxisSet own = side == 0 ? stage.rows() : stage.columns();
  const AxisSet k = stage.reduced();
  LoopNest operand = stage.part(stage.results[side], own | k);
  join_axes(operand, k, pipeline.addresses());
  const bool k_is_inner = side == 0 && !stage.contract().packs_rows_inner;
  return packing_cost(pipeline, operand, k_is_inner ? own : k, k_is_inner ? k : own, target);
}

/// In the units of the op table: multiplying whole register tiles, packing, and transposing the
/// result.
double contraction_cost(const Pipeline& pipeline, Stage& stage, int wanted, const Target& target) {
  constexpr double kPerProduct = 2;
  plan_contraction(pipeline, stage, target);
  const Contract& plan = stage.contract();
  const double rows = stage.points(stage.rows());
  const double columns = stage.points(stage.columns());
  const double right_packings = !plan.can_pack_ahead                  ? std::ceil(rows / kTileEdge)
                                : has_constant_right(pipeline, stage) ? 0
                                                                      : 1;
  const double per_k =
      products_per_k(plan.tile, rows, columns) * stage.micro_kernel.cost * kPerProduct +
      rows * std::ceil(columns / kTileEdge) * plan.packing_costs[0] +
      columns * right_packings * plan.packing_costs[1];
  const bool is_transposed_out = wanted != kAbsent && !has(stage.columns(), wanted);
  return per_k * stage.points(stage.reduced()) +
         (is_transposed_out ? rows * columns * kTransposingCost : 0);
}

}  // namespace

bool has_whole_vectors(const Stage& stage, int lanes) {
  return graph::known_divisor(stage.extents[innermost(stage.columns())]) % lanes == 0;
}

bool has_constant_right(const Pipeline& pipeline, const Stage& stage) {
  return is_constant(pipeline, stage.operand(1));
}

std::vector<int> order_of_k(const Pipeline& pipeline, const Stage& stage) {
  if (stage.contract().reads_in_place[0]) {
    std::vector<int> k =
        axes_by_stride(stage, stage.reduced(), pipeline.address(*plain_load(stage, 0)));
    nest_k_axes(stage, k);
    return k;
  }
  return {stage.loops.order.end() - std::popcount(stage.reduced()), stage.loops.order.end()};
}

const Expr* plain_load(const Stage& stage, int side) {
  const Expr* step = &stage.body[stage.results[side]];
  if (step->kind == Expr::Kind::Apply && step->op == graph::Op::Cast &&
      graph::is_half(stage.body[step->operands[0]].dtype)) {
    step = &stage.body[step->operands[0]];
  }
  return step->kind == Expr::Kind::Load && step->guard.empty() ? step : nullptr;
}

void plan_contraction(const Pipeline& pipeline, Stage& stage, const Target& target) {
  auto& plan = stage.as<Contract>();
  const DType dtype = pipeline.value(stage.value).dtype;
  const int lanes = lanes_of(dtype, target);
  const Expr* packed = packed_load(pipeline, stage);
  plan.reads_in_place = {reads_left_in_place(pipeline, stage),
                         packed != nullptr || has_vectors_in_place(pipeline, stage, lanes)};
  plan.can_pack_ahead = !plan.reads_in_place[1] && can_pack_ahead(pipeline, stage, lanes);
  plan.packs_rows_inner = !plan.reads_in_place[0] && has_contiguous_rows(pipeline, stage);
  stage.loops = {.order = contract_order(stage)};
  int decoding = 0;
  if (plan.reads_in_place[1]) {
    const LoopNest right = stage.operand(1);
    decoding = right.body.arithmetic_cost();
    stage.loops.unrolled = axes_to_unroll(right, plan.k);
    const Index address = pipeline.address(packed != nullptr ? *packed : *plain_load(stage, 1));
    const std::span<int> k = std::span(stage.loops.order).last(std::popcount(plan.k));
    std::ranges::copy(axes_by_stride(stage, plan.k, address), k.begin());
    nest_k_axes(stage, k);
  }
  plan.decodes_into_panel = decoding != 0 && stage.points(plan.rows) > few_rows(target);
  plan.tile = choose_register_tile(stage, dtype, target);
  for (const int side : {0, 1}) {
    plan.packing_costs[side] =
        plan.reads_in_place[side] ? 0 : cost_of_packing(pipeline, stage, side, target);
  }
  plan.packing_costs[1] += plan.decodes_into_panel ? (1 + decoding / 2.0) / lanes : 0;
}

void choose_sides(const Pipeline& pipeline, Stage& stage, int wanted, const Target& target) {
  if (stage.contract().has_fixed_sides) {
    return;
  }
  const double as_written = contraction_cost(pipeline, stage, wanted, target);
  swap_sides(stage);
  if (contraction_cost(pipeline, stage, wanted, target) * kClearGain > as_written) {
    swap_sides(stage);
  }
}

}  // namespace frit::schedule::cpu
