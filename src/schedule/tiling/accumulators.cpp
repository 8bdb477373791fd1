#include "schedule/tiling/accumulators.h"

#include <algorithm>
#include <utility>

#include "schedule/fusion/clusters.h"
#include "schedule/layout/loop_order.h"

namespace frit::schedule {
namespace {

/// Returns the stage that combines the partial results, which it puts after `previous`.
int split_stage(Pipeline& pipeline, int id, const Partials& partials, int previous) {
  Stage& stage = pipeline.edit_stage(id);
  (stage.is<Reduce>() ? stage.as<Reduce>().partials : stage.as<Contract>().partials) = partials;
  const int value = stage.value;
  const ValueInfo whole = pipeline.value(value);
  Shape shape = whole.shape;
  shape.push_back(ceil_divide(stage.extents[partials.axis], partials.chunk));
  std::vector<int> order = whole.layout->order();
  order.insert(order.begin(), whole.shape.rank());
  pipeline.redirect(id, pipeline.add_value({.dtype = whole.dtype,
                                            .shape = shape,
                                            .layout = Layout::dense(shape, order),
                                            .instruction = whole.instruction,
                                            .is_constant = whole.is_constant}));

  LoopNest combine = copy_of(stage.value, whole.dtype, shape);
  combine.kind.emplace<Reduce>() = {
      .axes = bit(whole.shape.rank()), .combiner = stage.combiner(), .combines_partials = true};
  const int added = pipeline.insert_after(previous, std::move(combine), value);
  pipeline.edit_stage(added).instructions = {whole.instruction};
  return added;
}

}  // namespace

void split_accumulators(Schedule& schedule) {
  Pipeline& pipeline = schedule.pipeline;
  for (Cluster& cluster : schedule.clusters) {
    const int cut = cluster.accumulated_axis();
    int last = cluster.members.back().stage;
    for (Member& member : cluster.members) {
      const auto axis = static_cast<int>(std::ranges::find(member.spans, cut, &Span::tile_axis) -
                                         member.spans.begin());
      if (cut != kAbsent && member.home == Home::Slot &&
          has(pipeline.stage(member.stage).reduced(), axis)) {
        member.home = Home::Accumulator;
        last = split_stage(pipeline, member.stage, {axis, cluster.axes[cut].chunk}, last);
        choose_loops(pipeline, last, schedule.target);
      }
    }
  }
  cluster_new_stages(schedule);
}

}  // namespace frit::schedule
