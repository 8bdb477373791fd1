#include "schedule/layout/layout_choice.h"

#include <algorithm>
#include <bit>

#include "graph/ir/shape.h"
#include "schedule/cpu/loops.h"
#include "schedule/layout/contraction.h"
#include "schedule/layout/refine.h"

namespace frit::schedule {
namespace {

/// A wish is looked for among readers of readers, this far.
constexpr int kFurthestReader = 3;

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

/// Finds the axis along which the readers of a value would like it to be contiguous.
class Wishes {
 public:
  explicit Wishes(const Pipeline& pipeline) : pipeline_(pipeline), readers_(pipeline.readers()) {}

  int of_value(int value, int reach = kFurthestReader) const {
    if (const std::optional<Layout>& layout = pipeline_.values[value].layout) {
      return layout->axes.empty() ? kAbsent : layout->order().back();
    }
    for (const int id : readers_[value]) {
      const Stage& reader = pipeline_.stages[id];
      const auto load = std::ranges::find_if(reader.body.exprs, [&](const Expr& expr) {
        return expr.kind == Expr::Kind::Load && expr.value == value;
      });
      const int along = reach == 0 ? kAbsent : of_reader(reader, *load, reach - 1);
      for (auto axis = std::ssize(load->index) - 1; along != kAbsent && axis >= 0; --axis) {
        if (has(load->index[axis].axes(), along)) {
          return static_cast<int>(axis);
        }
      }
    }
    return kAbsent;
  }

 private:
  /// One of the reader's own axes.
  int of_reader(const Stage& reader, const Expr& load, int reach) const {
    if (reader.kind == Stage::Kind::Reduce) {
      return of_reduction(reader, load);
    }
    if (reader.kind != Stage::Kind::Map) {
      return kAbsent;
    }
    for (const Expr& other : reader.body.exprs) {
      if (other.kind == Expr::Kind::Load && other.axes == bit(reader.rank()) - 1 &&
          other.axes != 0 && pipeline_.values[other.value].layout &&
          !pipeline_.values[reader.value].layout) {
        return axes_by_stride(reader, other.axes, pipeline_.address(other)).back();
      }
    }
    return of_value(reader.value, reach);
  }

  /// Windows are short and their rows have edges, so lanes do best along an axis that has none.
  static int of_reduction(const Stage& reader, const Expr& load) {
    AxisSet sliding = 0;
    for (const Index& index : load.index) {
      const AxisSet axes = index.axes() & ~kAnyLoaded;
      sliding |= (axes & reader.reduced) != 0 && (axes & ~reader.reduced) != 0 ? axes : 0;
    }
    const AxisSet suitable = load.axes & (sliding != 0 ? ~sliding : reader.reduced);
    return suitable == 0 ? kAbsent : std::bit_width(suitable) - 1;
  }

  const Pipeline& pipeline_;
  const std::vector<std::vector<int>> readers_;
};

}  // namespace

void choose_layouts(Pipeline& pipeline, const Target& target) {
  lay_out_scatters(pipeline);
  // Refined axes show how a contraction can read its operands. A GPU's library needs the parts of
  // an axis to stay together in memory, so there they are split afterwards.
  if (!target.gpu) {
    refine_axes(pipeline);
  }
  const Wishes wishes(pipeline);
  for (const int id : pipeline.order) {
    Stage& stage = pipeline.stages[id];
    ValueInfo& value = pipeline.values[stage.value];
    if (stage.kind == Stage::Kind::Contract) {
      choose_sides(pipeline, stage, wishes.of_value(stage.value), target);
    }
    if (!value.layout) {
      std::vector<int> order = stage.kind == Stage::Kind::Contract
                                   ? contract_order(stage)
                                   : order_of_reads(pipeline, stage);
      std::erase_if(order, [&](int axis) { return has(stage.reduced, axis); });
      value.layout = Layout::dense(value.shape, order);
    }
  }
  if (target.gpu) {
    refine_axes(pipeline);
  }
}

}  // namespace frit::schedule
