#include "schedule/gpu/scatters.h"

#include <bit>
#include <utility>

#include "graph/ir/shape.h"

namespace frit::schedule::gpu {
namespace {

using graph::Op;

/// A thread walks so many points in about the time of two more launches.
constexpr double kLongestInOrder = 16;

/// The axes that decide which points collide.
AxisSet colliding_axes(const Stage& stage) {
  const AxisSet independent = stage.independent_axes();
  AxisSet colliding = (stage.all_axes()) & ~independent;
  for (const Index& coordinate : stage.as<Scatter>().write) {
    const AxisSet axes = stage.body.axes_of(coordinate);
    colliding |= std::has_single_bit(axes) ? 0 : axes;
  }
  return colliding;
}

/// Adds the step that counts a stage's points along `axes`.
int add_ordinal(Stage& stage, AxisSet axes) {
  Index ordinal;
  for (int axis = 0; axis < stage.rank(); ++axis) {
    ordinal = has(axes, axis) ? ordinal * stage.extents[axis] + stage.position(axis) : ordinal;
  }
  return stage.body.add({.kind = Expr::Kind::Position, .index = {ordinal}});
}

void keep_last_writers(Pipeline& pipeline, int id) {
  Stage& scatter = pipeline.edit_stage(id);
  const AxisSet axes = colliding_axes(scatter);
  const int ordinal = add_ordinal(scatter, axes);

  const ValueInfo& written = pipeline.value(scatter.value);
  ValueInfo table{.dtype = DType::Int64, .instruction = written.instruction};
  std::vector<Index> write;
  for (size_t axis = 0; const Index& coordinate : scatter.as<Scatter>().write) {
    if ((scatter.body.axes_of(coordinate) & ~axes) == 0) {
      table.shape.push_back(written.shape[axis]);
      write.push_back(coordinate);
    }
    ++axis;
  }
  table.layout = Layout::dense(table.shape, graph::first_axes(table.shape.rank()));

  LoopNest clear{.extents = table.shape};
  clear.results = {clear.body.add({})};
  const int cleared = pipeline.add_value(table);
  table.replaces = cleared;
  const int voted = pipeline.add_value(std::move(table));
  const int last = scatter.body.add({.kind = Expr::Kind::Load, .value = voted, .index = write});
  scatter.results.push_back(scatter.body.apply(Op::Equal, {last, ordinal}));
  LoopNest vote{.kind = Scatter{std::move(write), Op::Maximum, true},
                .extents = scatter.part(ordinal, axes).extents,
                .results = {ordinal}};
  vote.gather_body(scatter.body.exprs);

  pipeline.insert_before(id, std::move(clear), cleared);
  pipeline.insert_before(id, std::move(vote), voted);
}

}  // namespace

void relax_scatters(Schedule& schedule) {
  Pipeline& pipeline = schedule.pipeline;
  for (const int id : std::vector(pipeline.order())) {
    const Stage& stage = pipeline.stage(id);
    const bool overwrites = stage.combiner() == Op::Store;
    const DType dtype = pipeline.value(stage.value).dtype;
    // No atomic instruction works on single bytes.
    const bool may_use_atomics =
        size_of(dtype) > 1 && !(schedule.target.gpu.value().is_deterministic && is_floating(dtype));
    if (stage.is<Scatter>() && stage.points(~stage.independent_axes()) > kLongestInOrder &&
        (overwrites || may_use_atomics)) {
      if (overwrites) {
        keep_last_writers(pipeline, id);
      }
      pipeline.edit_stage(id).as<Scatter>().is_unordered = true;
    }
  }
}

}  // namespace frit::schedule::gpu
