#include "schedule/layout_choice.h"

#include <algorithm>
#include <cmath>

#include "graph/shape.h"
#include "schedule/loops.h"

namespace frit::schedule {
namespace {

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

void choose_sides(Stage& stage, const std::optional<Layout>& layout, const Target& target) {
  const auto lanes_filled = [&](AxisSet side) {
    const double vectors = stage.points(side) / target.lanes();
    return vectors / std::ceil(vectors);
  };
  // Filling the lanes is worth a transposed result only if it gains this much.
  constexpr double kClearGain = 1.25;
  const bool rows_are_inner = layout && has(stage.rows, layout->order().back());
  const double gain = lanes_filled(stage.rows) / lanes_filled(stage.columns);
  if (gain > (rows_are_inner ? 1 / kClearGain : kClearGain)) {
    std::swap(stage.rows, stage.columns);
    std::swap(stage.results[0], stage.results[1]);
  }
}

}  // namespace

void choose_layouts(Pipeline& pipeline, const Target& target) {
  lay_out_scatters(pipeline);
  for (const int id : pipeline.order) {
    Stage& stage = pipeline.stages[id];
    ValueInfo& value = pipeline.values[stage.value];
    if (stage.kind == Stage::Kind::Contract) {
      choose_sides(stage, value.layout, target);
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
