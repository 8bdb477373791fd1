#include "schedule/layout/contraction.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <utility>

#include "graph/ir/shape.h"
#include "schedule/cpu/blocking.h"
#include "schedule/cpu/constants.h"
#include "schedule/cpu/loops.h"
#include "schedule/lower/inlining.h"

namespace frit::schedule {
namespace {

/// For each element of a result that is transposed on its way out.
constexpr double kTurningCost = 1.5;
/// The estimate is rough, so the sides of a contraction swap only for this much.
constexpr double kClearGain = 1.03;
/// Terms that lie further apart than this many bytes use too few of a cache's sets.
constexpr int64_t kWidestPitch = 256;

AxisSet axes_of_side(const Stage& stage, int side) {
  return side == 0 ? stage.rows : stage.columns;
}

int innermost(AxisSet axes) { return std::bit_width(axes) - 1; }

/// What a load must step evenly through. Coordinates whose digits join in a slot may not do so in a
/// tile, whose rows are padded.
std::vector<Index> indices_of(const Pipeline& pipeline, const Expr& load) {
  return pipeline.values[load.value].pinned ? std::vector{pipeline.address(load)} : load.index;
}

/// The address of a plain load that moves evenly with the terms.
std::optional<Index> plain_address(const Pipeline& pipeline, const Stage& stage, int side) {
  const Expr* load = plain_load(stage, side);
  const auto is_even = [&](const Index& index) {
    return (index.axes() & kAnyLoaded) == 0 &&
           std::ranges::all_of(graph::first_axes(stage.rank()), [&](int axis) {
             return !has(stage.reduced, axis) || index.stride(axis);
           });
  };
  return load != nullptr && std::ranges::all_of(indices_of(pipeline, *load), is_even)
             ? std::optional(pipeline.address(*load))
             : std::nullopt;
}

int64_t least_stride(const Stage& stage, AxisSet axes, const Index& address) {
  const int axis = axes_by_stride(stage, axes, address).back();
  return std::abs(stage.body.typical_stride(address, axis).value_or(INT64_MAX));
}

bool reads_left_in_place(const Pipeline& pipeline, const Stage& stage) {
  const std::optional<Index> address = plain_address(pipeline, stage, 0);
  return address && stage.body[stage.results[0]].kind == Expr::Kind::Load &&
         least_stride(stage, stage.reduced, *address) <= 2;
}

bool reads_right_in_place(const Pipeline& pipeline, const Stage& stage, int lanes) {
  const std::optional<Index> address = plain_address(pipeline, stage, 1);
  if (!address) {
    return false;
  }
  const Expr& load = *plain_load(stage, 1);
  const ValueInfo& value = pipeline.values[load.value];
  const int across = innermost(stage.columns);
  const std::vector<Index> indices = indices_of(pipeline, load);
  const auto runs_across = [&](const Index& index) { return has(index.axes(), across); };
  return value.is_packed ||
         (has_whole_vectors(stage, lanes) && std::ranges::all_of(indices, &Index::is_affine) &&
          std::ranges::count_if(indices, runs_across) == 1 && address->stride(across) == Dim(1) &&
          least_stride(stage, stage.reduced, *address) <= kWidestPitch / size_of(value.dtype));
}

bool can_pack_ahead(const Pipeline& pipeline, const Stage& stage, int lanes) {
  const Stage operand = stage.part(stage.results[1], ~stage.rows);
  const bool is_checked =
      std::ranges::count(operand.body.exprs, Expr::Kind::Check, &Expr::kind) != 0;
  // A window or a broadcast would be stored at many times its size.
  const bool inflates = std::ranges::none_of(operand.body.exprs, [&](const Expr& expr) {
    return expr.kind == Expr::Kind::Load &&
           2 * static_cast<double>(typical(pipeline.values[expr.value].shape.numel())) >=
               operand.points();
  });
  return !is_checked && !inflates && graph::is_constant(operand.extents) &&
         (std::has_single_bit(stage.columns) || has_whole_vectors(stage, lanes));
}

/// Whether the left operand's neighbours in memory are rows, so that it is best packed that way.
bool has_contiguous_rows(const Pipeline& pipeline, const Stage& stage) {
  const Stage operand = stage.part(stage.results[0], ~stage.columns);
  return std::ranges::any_of(operand.body.exprs, [&](const Expr& expr) {
    return expr.kind == Expr::Kind::Load && (expr.axes & stage.reduced) != 0 &&
           stage.body.stride_of(pipeline.address(expr), innermost(stage.rows)) == 1 &&
           least_stride(operand, stage.reduced, pipeline.address(expr)) > 1;
  });
}

/// For one element, into a panel whose rows are `outer` and whose columns are `inner`.
double packing_cost(const Pipeline& pipeline, const Stage& stage, int side, AxisSet outer,
                    AxisSet inner, const Target& target) {
  const auto address_of = [&](const Expr& load) { return pipeline.address(load); };
  Stage operand = stage.part(stage.results[side], outer | inner);
  if (!target.gpu) {
    join_axes(operand, stage.reduced, address_of);
  }
  Index panel;
  for (const AxisSet axes : {outer, inner}) {
    panel = panel * 2;  // the rows of a panel are padded
    for (int axis = 0; axis < stage.rank(); ++axis) {
      panel = has(axes, axis) ? panel * operand.extents[axis] + operand.position(axis) : panel;
    }
  }
  return choose_loops(operand, address_of, panel, target).cost_per_point;
}

void swap_sides(Stage& stage) {
  std::swap(stage.rows, stage.columns);
  std::swap(stage.results[0], stage.results[1]);
}

/// In the units of the op table: multiplying whole register tiles, packing, and turning the result.
double contraction_cost(const Pipeline& pipeline, const Stage& stage, int wanted,
                        const Target& target) {
  constexpr double kPerProduct = 2;
  const Loops loops = contract_loops(pipeline, stage, target);
  const double rows = stage.points(stage.rows);
  const double columns = stage.points(stage.columns);
  const double right_packings =
      loops.can_pack_ahead && has_constant_right(pipeline, stage) ? 0 : std::ceil(rows / kTileEdge);
  const double per_term = products_per_term(loops.tile, rows, columns) * kPerProduct +
                          rows * std::ceil(columns / kTileEdge) * loops.packing_costs[0] +
                          columns * right_packings * loops.packing_costs[1];
  const bool is_turned = wanted != kAbsent && !has(stage.columns, wanted);
  return per_term * stage.points(stage.reduced) + (is_turned ? rows * columns * kTurningCost : 0);
}

}  // namespace

std::vector<int> contract_order(const Stage& stage) {
  std::vector<int> order = graph::first_axes(stage.rank());
  for (const AxisSet later : {stage.rows, stage.columns, stage.reduced}) {
    std::ranges::stable_partition(order, [&](int axis) { return !has(later, axis); });
  }
  return order;
}

bool has_whole_vectors(const Stage& stage, int lanes) {
  return graph::known_divisor(stage.extents[innermost(stage.columns)]) % lanes == 0;
}

bool has_constant_right(const Pipeline& pipeline, const Stage& stage) {
  return is_constant(pipeline, stage.part(stage.results[1], ~stage.rows));
}

std::vector<int> order_of_terms(const Pipeline& pipeline, const Stage& stage) {
  if (stage.loops.reads_in_place[0]) {
    return axes_by_stride(stage, stage.reduced, pipeline.address(*plain_load(stage, 0)));
  }
  return {stage.loops.order.end() - std::popcount(stage.reduced), stage.loops.order.end()};
}

const Expr* plain_load(const Stage& stage, int side) {
  const Expr* step = &stage.body[stage.results[side]];
  if (step->kind == Expr::Kind::Apply && step->op == graph::Op::Cast &&
      graph::is_half(stage.body[step->operands[0]].dtype)) {
    step = &stage.body[step->operands[0]];
  }
  return step->kind == Expr::Kind::Load && step->guard.empty() ? step : nullptr;
}

std::vector<int> axes_by_stride(const Stage& stage, AxisSet axes, const Index& address) {
  std::vector<int> order = graph::first_axes(stage.rank());
  std::erase_if(order, [&](int axis) { return !has(axes, axis); });
  std::ranges::stable_sort(order, std::greater(), [&](int axis) {
    const int64_t stride = std::abs(stage.body.typical_stride(address, axis).value_or(0));
    return stride == 0 ? INT64_MAX : stride;
  });
  return order;
}

Loops contract_loops(const Pipeline& pipeline, const Stage& stage, const Target& target) {
  Loops loops{.order = contract_order(stage)};
  if (stage.product) {
    return loops;
  }
  if (!target.gpu) {
    loops.tile = choose_register_tile(stage, pipeline.values[stage.value].dtype, target);
    loops.reads_in_place = {reads_left_in_place(pipeline, stage),
                            reads_right_in_place(pipeline, stage, loops.tile.lanes)};
    loops.can_pack_ahead =
        !loops.reads_in_place[1] && can_pack_ahead(pipeline, stage, loops.tile.lanes);
    loops.packs_rows_inner = !loops.reads_in_place[0] && has_contiguous_rows(pipeline, stage);
  }
  if (loops.reads_in_place[1]) {
    const std::vector<int> terms =
        axes_by_stride(stage, stage.reduced, *plain_address(pipeline, stage, 1));
    std::ranges::copy(terms, loops.order.end() - std::ssize(terms));
  }
  for (const int side : {0, 1}) {
    const AxisSet own = axes_of_side(stage, side);
    const bool terms_are_inner = side == 0 && !loops.packs_rows_inner;
    loops.packing_costs[side] =
        loops.reads_in_place[side]
            ? 0
            : packing_cost(pipeline, stage, side, terms_are_inner ? own : stage.reduced,
                           terms_are_inner ? stage.reduced : own, target);
  }
  return loops;
}

void choose_sides(const Pipeline& pipeline, Stage& stage, int wanted, const Target& target) {
  if (target.gpu) {  // which packs either side as cheaply as the other
    const std::optional<Layout>& layout = pipeline.values[stage.value].layout;
    if (layout && has(stage.rows, layout->order().back())) {
      swap_sides(stage);
    }
    return;
  }
  const double as_written = contraction_cost(pipeline, stage, wanted, target);
  swap_sides(stage);
  if (contraction_cost(pipeline, stage, wanted, target) * kClearGain > as_written) {
    swap_sides(stage);
  }
}

}  // namespace frit::schedule
