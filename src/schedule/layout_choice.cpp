#include "schedule/layout_choice.h"

#include <algorithm>
#include <cmath>

#include "graph/shape.h"
#include "schedule/blocking.h"
#include "schedule/inlining.h"
#include "schedule/loops.h"

namespace frit::schedule {
namespace {

/// For each element of a result that is transposed on its way out.
constexpr double kTurningCost = 1.5;
/// The estimate is rough, so the sides of a contraction swap only for this much.
constexpr double kClearGain = 1.05;

/// Values that occupy one piece of memory share a layout: an output's, an input's, or row-major.
void lay_out_scatters(Pipeline& pipeline) {
  for (auto stage = pipeline.order.rbegin(); stage != pipeline.order.rend(); ++stage) {
    ValueInfo& value = pipeline.values[pipeline.stages[*stage].value];
    if (pipeline.stages[*stage].kind != Stage::Kind::Scatter) {
      continue;
    }
    if (!value.layout) {
      value.layout = Layout::dense(value.shape, graph::first_axes(value.shape.rank()));
    }
    if (value.replaces != kAbsent && !pipeline.values[value.replaces].layout) {
      pipeline.values[value.replaces].layout = value.layout;
    }
  }
}

void swap_sides(Stage& stage) {
  std::swap(stage.rows, stage.columns);
  std::swap(stage.results[0], stage.results[1]);
}

/// In the units of the op table: multiplying whole register tiles, packing, and turning the result.
double contraction_cost(const Pipeline& pipeline, const Stage& stage, bool is_turned,
                        const Target& target) {
  const ValueInfo& value = pipeline.values[stage.value];
  const RegisterTile tile = register_tile(value.dtype, target);
  const Loops loops = contract_loops(pipeline, stage, target);
  const double rows = stage.points(stage.rows);
  const double columns = stage.points(stage.columns);
  const double vectors = std::ceil(columns / tile.lanes);
  // A narrow register tile loads more for each product.
  const double per_vector = vectors < tile.vectors ? 2.5 : 2;
  const double per_term = std::ceil(rows / tile.rows) * tile.rows * vectors * per_vector +
                          rows * std::ceil(columns / kTileEdge) * loops.packing_costs[0] +
                          columns * std::ceil(rows / kTileEdge) * loops.packing_costs[1];
  return per_term * stage.points(stage.reduced) + (is_turned ? rows * columns * kTurningCost : 0);
}

/// Without a layout, the consumers most likely want the result as it was written.
void choose_sides(const Pipeline& pipeline, Stage& stage, const Target& target) {
  const std::optional<Layout>& layout = pipeline.values[stage.value].layout;
  const bool wants_rows_inner = layout && has(stage.rows, layout->order().back());
  const double as_written = contraction_cost(pipeline, stage, wants_rows_inner, target);
  swap_sides(stage);
  if (contraction_cost(pipeline, stage, !wants_rows_inner, target) * kClearGain > as_written) {
    swap_sides(stage);
  }
}

}  // namespace

void choose_layouts(Pipeline& pipeline, const Target& target) {
  lay_out_scatters(pipeline);
  for (const int id : pipeline.order) {
    Stage& stage = pipeline.stages[id];
    ValueInfo& value = pipeline.values[stage.value];
    if (stage.kind == Stage::Kind::Contract) {
      choose_sides(pipeline, stage, target);
    }
    if (!value.layout) {
      std::vector<int> order = stage.kind == Stage::Kind::Contract
                                   ? contract_order(stage)
                                   : order_of_reads(pipeline, stage);
      std::erase_if(order, [&](int axis) { return has(stage.reduced, axis); });
      value.layout = Layout::dense(value.shape, order);
    }
  }
}

}  // namespace frit::schedule
