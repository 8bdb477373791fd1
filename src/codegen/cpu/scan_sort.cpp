// The stages that walk one axis in order: scans and sorts.

#include <array>

#include "codegen/cpu/stages.h"
#include "codegen/kernel/nest.h"
#include "codegen/math/convert.h"

namespace frit::codegen {
namespace {

std::vector<Loop> other_loops(const Nest& nest, const Stage& stage) {
  std::vector<Loop> loops = nest.loops();
  std::erase_if(loops, [&](const Loop& loop) { return loop.axis == stage.axis; });
  return loops;
}

}  // namespace

void emit_scan(Frame& frame, const Stage& stage, const Region& region,
               const Location& destination) {
  Builder& builder = frame.builder();
  Nest nest(frame, stage, region, destination);
  const DType dtype = frame.pipeline().values[stage.value].dtype;
  const DType wide = is_floating(dtype) ? DType::Float64 : dtype;
  const Value identity = constant_of(builder, graph::identity_of(stage.combiner, wide), wide);
  const std::array along{Loop{stage.axis, region[stage.axis]}};
  nest.walk_vectors(other_loops(nest, stage), 1, [&](std::span<Point> starts) {
    const Value running = builder.variable(builder.broadcast(identity, stage.loops.lanes));
    nest.walk(along, [&] {
      std::vector<Point> points = nest.moved(starts, along);
      nest.evaluate(points);
      const Value next = combine(stage.combiner, wide, builder.read(running),
                                 emit_cast(points[0][stage.results[0]], dtype, wide));
      builder.assign(running, next);
      points[0].store(destination, emit_cast(next, wide, dtype));
    });
  });
}

// Each key is paired with its position, which breaks ties and so makes the sort stable.
void emit_sort(Frame& frame, const Stage& stage, const Region& region, const Location& destination,
               int pairs) {
  Builder& builder = frame.builder();
  Nest nest(frame, stage, region, destination);
  const Value count = region[stage.axis].length;
  const Value wanted = builder.index(frame.pipeline().values[stage.value].shape[stage.axis]);
  const auto point_at = [&](Value position) {
    Point point = nest.here();
    point.move(stage.axis, position);
    return std::array{point};
  };
  nest.walk(other_loops(nest, stage), [&] {
    builder.loop(builder.index(0), count, 1, [&](Value position) {
      std::array points = point_at(position);
      nest.evaluate(points);
      builder.store(pairs, position * 2, points[0][stage.results[0]]);
      builder.store(pairs, position * 2 + 1, position);
    });
    builder.sort_pairs(pairs, count, wanted);
    builder.loop(builder.index(0), wanted, 1, [&](Value position) {
      point_at(position)[0].store(destination, builder.load(pairs, {}, position * 2 + 1));
    });
  });
}

}  // namespace frit::codegen
