#include "schedule/layout/layout_choice.h"

#include <algorithm>
#include <bit>
#include <ranges>

#include "graph/ir/shape.h"
#include "schedule/backend.h"
#include "schedule/layout/contraction.h"
#include "schedule/layout/loop_order.h"

namespace frit::schedule {
namespace {

/// A wish is looked for among readers of readers, this far.
constexpr int kFurthestReader = 3;

/// Finds the axis along which the readers of a value would like it to be contiguous.
class Wishes {
 public:
  explicit Wishes(const Pipeline& pipeline) : pipeline_(pipeline), readers_(pipeline.readers()) {}

  int of_value(int value, int reach = kFurthestReader) const {
    if (const std::optional<Layout>& layout = pipeline_.value(value).layout) {
      return layout->axes.empty() ? kAbsent : layout->order().back();
    }
    for (const int id : readers_[value]) {
      const Stage& reader = pipeline_.stage(id);
      const auto load = std::ranges::find_if(reader.body.exprs,
                                             [&](const Expr& expr) { return expr.loads(value); });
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
    if (reader.is<Reduce>()) {
      return of_reduction(reader, load);
    }
    if (!reader.is<Map>()) {
      return kAbsent;
    }
    for (const Expr& other : reader.body.exprs) {
      if (other.kind == Expr::Kind::Load && other.axes == reader.all_axes() && other.axes != 0 &&
          pipeline_.value(other.value).layout && !pipeline_.value(reader.value).layout) {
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
      sliding |= (axes & reader.reduced()) != 0 && (axes & ~reader.reduced()) != 0 ? axes : 0;
    }
    const AxisSet suitable = load.axes & (sliding != 0 ? ~sliding : reader.reduced());
    return suitable == 0 ? kAbsent : std::bit_width(suitable) - 1;
  }

  const Pipeline& pipeline_;
  const std::vector<std::vector<int>> readers_;
};

}  // namespace

void lay_out_scatters(Schedule& schedule) {
  Pipeline& pipeline = schedule.pipeline;
  for (const int id : std::views::reverse(pipeline.order())) {
    if (!pipeline.stage(id).is<Scatter>()) {
      continue;
    }
    ValueInfo& value = pipeline.edit_value(pipeline.stage(id).value);
    if (!value.layout) {
      value.layout = Layout::dense(value.shape, graph::first_axes(value.shape.rank()));
    }
    if (value.replaces != kAbsent && !pipeline.value(value.replaces).layout) {
      pipeline.edit_value(value.replaces).layout = value.layout;
    }
  }
}

void choose_layouts(Schedule& schedule) {
  Pipeline& pipeline = schedule.pipeline;
  const Wishes wishes(pipeline);
  for (const int id : pipeline.order()) {
    Stage& stage = pipeline.edit_stage(id);
    ValueInfo& value = pipeline.edit_value(stage.value);
    if (stage.is<Contract>()) {
      backend_of(schedule.target)
          .choose_sides(pipeline, stage, wishes.of_value(stage.value), schedule.target);
    }
    if (!value.layout) {
      std::vector<int> order =
          stage.is<Contract>() ? contract_order(stage) : order_of_reads(pipeline, stage);
      std::erase_if(order, [&](int axis) { return has(stage.reduced(), axis); });
      value.layout = Layout::dense(value.shape, order);
    }
  }
}

}  // namespace frit::schedule
