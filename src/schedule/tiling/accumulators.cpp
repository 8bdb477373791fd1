#include "schedule/tiling/accumulators.h"

#include <algorithm>
#include <utility>

#include "schedule/cpu/loops.h"
#include "schedule/fusion/fusion.h"

namespace frit::schedule {
namespace {

/// Returns the stage that combines the partial results.
int split_stage(Pipeline& pipeline, int id, int axis, const Dim& chunk) {
  const int value = pipeline.stages[id].value;
  const ValueInfo& whole = pipeline.values[value];
  ValueInfo partials{.dtype = whole.dtype,
                     .shape = whole.shape,
                     .producer = id,
                     .instruction = whole.instruction,
                     .is_constant = whole.is_constant};
  partials.shape.push_back(ceil_divide(pipeline.stages[id].extents[axis], chunk));
  std::vector<int> order = whole.layout->order();
  order.insert(order.begin(), whole.shape.rank());
  partials.layout = Layout::dense(partials.shape, order);

  Stage& stage = pipeline.stages[id];
  Stage combine{.kind = Stage::Kind::Reduce,
                .extents = partials.shape,
                .value = value,
                .combiner = stage.kind == Stage::Kind::Contract ? graph::Op::Add : stage.combiner,
                .reduced = bit(whole.shape.rank()),
                .combines_partials = true,
                .instructions = {whole.instruction}};
  Expr load{.kind = Expr::Kind::Load, .dtype = partials.dtype};
  stage.value = load.value = pipeline.add_value(std::move(partials));
  stage.axis = axis;
  stage.chunk = chunk;
  for (int each = 0; each < combine.rank(); ++each) {
    load.index.push_back(combine.position(each));
  }
  combine.results = {combine.body.add(std::move(load))};
  return pipeline.add_stage(std::move(combine));
}

}  // namespace

bool split_accumulators(Pipeline& pipeline, std::vector<Cluster>& clusters, const Target& target) {
  std::vector<std::vector<int>> combiners(clusters.size());
  pipeline.order.clear();
  for (size_t place = 0; place < clusters.size(); ++place) {
    const int cut = clusters[place].accumulated_axis();
    for (Member& member : clusters[place].members) {
      pipeline.order.push_back(member.stage);
      const auto axis = static_cast<int>(std::ranges::find(member.spans, cut, &Span::tile_axis) -
                                         member.spans.begin());
      if (cut != kAbsent && member.home == Home::Slot &&
          has(pipeline.stages[member.stage].reduced, axis)) {
        member.home = Home::Accumulator;
        combiners[place].push_back(
            split_stage(pipeline, member.stage, axis, clusters[place].axes[cut].chunk));
        choose_loops(pipeline, combiners[place].back(), target);
      }
    }
    std::ranges::copy(combiners[place], std::back_inserter(pipeline.order));
  }
  if (std::ranges::all_of(combiners, &std::vector<int>::empty)) {
    return false;
  }
  const Dataflow flow(pipeline);
  std::vector<Cluster> old = std::exchange(clusters, {});
  for (size_t place = 0; place < old.size(); ++place) {
    clusters.push_back(std::move(old[place]));
    for (const int stage : combiners[place]) {
      clusters.push_back(single_cluster(flow, stage, target));
    }
  }
  return true;
}

}  // namespace frit::schedule
