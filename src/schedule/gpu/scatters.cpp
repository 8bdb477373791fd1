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
  AxisSet colliding = (bit(stage.rank()) - 1) & ~independent;
  for (const Index& coordinate : stage.write) {
    const AxisSet axes = stage.body.axes_of(coordinate);
    colliding |= std::has_single_bit(axes) ? 0 : axes;
  }
  return colliding;
}

/// Adds the step that counts a stage's points along `axes`.
int add_turn(Stage& stage, AxisSet axes) {
  Index turn;
  for (int axis = 0; axis < stage.rank(); ++axis) {
    turn = has(axes, axis) ? turn * stage.extents[axis] + stage.position(axis) : turn;
  }
  return stage.body.add({.kind = Expr::Kind::Position, .index = {turn}});
}

void keep_last_writers(Pipeline& pipeline, int id) {
  Stage scatter = pipeline.stages[id];
  const AxisSet axes = colliding_axes(scatter);
  const int turn = add_turn(scatter, axes);

  const ValueInfo& written = pipeline.values[scatter.value];
  ValueInfo table{.dtype = DType::Int64, .instruction = written.instruction};
  Stage vote{.kind = Stage::Kind::Scatter, .results = {turn}, .combiner = Op::Maximum};
  for (size_t axis = 0; axis < scatter.write.size(); ++axis) {
    if ((scatter.body.axes_of(scatter.write[axis]) & ~axes) == 0) {
      table.shape.push_back(written.shape[axis]);
      vote.write.push_back(scatter.write[axis]);
    }
  }
  table.layout = Layout::dense(table.shape, graph::first_axes(table.shape.rank()));

  Stage clear{.extents = table.shape, .value = pipeline.add_value(table)};
  clear.results = {clear.body.add({})};
  table.replaces = clear.value;
  vote.value = pipeline.add_value(std::move(table));
  const int last =
      scatter.body.add({.kind = Expr::Kind::Load, .value = vote.value, .index = vote.write});
  scatter.results.push_back(scatter.body.add({.kind = Expr::Kind::Apply,
                                              .dtype = DType::Bool,
                                              .op = Op::Equal,
                                              .operands = {last, turn}}));
  vote.extents = scatter.part(turn, axes).extents;
  vote.gather_body(scatter.body.exprs);
  vote.is_unordered = true;

  pipeline.stages[id] = std::move(scatter);
  pipeline.order.push_back(pipeline.add_stage(std::move(clear)));
  pipeline.order.push_back(pipeline.add_stage(std::move(vote)));
}

}  // namespace

void relax_scatters(Pipeline& pipeline, const Gpu& gpu) {
  for (const int id : std::exchange(pipeline.order, {})) {
    const Stage& stage = pipeline.stages[id];
    const bool overwrites = stage.combiner == Op::Store;
    const DType dtype = pipeline.values[stage.value].dtype;
    // No atomic instruction works on single bytes.
    const bool may_use_atomics =
        size_of(dtype) > 1 && !(gpu.is_deterministic && is_floating(dtype));
    if (stage.kind == Stage::Kind::Scatter &&
        stage.points(~stage.independent_axes()) > kLongestInOrder &&
        (overwrites || may_use_atomics)) {
      if (overwrites) {
        keep_last_writers(pipeline, id);
      }
      pipeline.stages[id].is_unordered = true;
    }
    pipeline.order.push_back(id);
  }
}

}  // namespace frit::schedule::gpu
