// The stages that walk one axis in order: scans and sorts.

#include <array>

#include "codegen/cpu/stages.h"
#include "codegen/cpu/vector_walker.h"
#include "codegen/math/convert.h"

namespace frit::codegen::cpu {
namespace {

std::vector<Loop> other_loops(const VectorWalker& walker, const Stage& stage) {
  std::vector<Loop> loops = walker.loops();
  std::erase_if(loops, [&](const Loop& loop) { return loop.axis == stage.ordered_axis(); });
  return loops;
}

}  // namespace

void emit_scan(const Work& work) {
  const Stage& stage = work.stage;
  Builder& builder = work.frame.builder();
  VectorWalker walker(work.frame, stage, work.region, work.destination);
  const DType dtype = work.dtype();
  const DType wide = is_floating(dtype) ? DType::Float64 : dtype;
  const Value identity = constant_of(builder, graph::identity_of(stage.combiner(), wide), wide);
  const std::array along{Loop{stage.ordered_axis(), work.region[stage.ordered_axis()]}};
  walker.walk_vectors(other_loops(walker, stage), 1, [&](std::span<Point> starts) {
    const Value running = builder.variable(builder.broadcast(identity, stage.loops.lanes));
    walker.walk(along, [&] {
      std::vector<Point> points = walker.moved(starts, along);
      walker.evaluate_body(points);
      const Value next = combine(stage.combiner(), wide, builder.read(running),
                                 emit_cast(points[0][stage.results[0]], dtype, wide));
      builder.assign(running, next);
      points[0].store(work.destination, emit_cast(next, wide, dtype));
    });
  });
}

void emit_sort(const Work& work) {
  const Stage& stage = work.stage;
  Builder& builder = work.frame.builder();
  const int keys = work.frame.scratch_buffer(work.member.work_offset);
  VectorWalker walker(work.frame, stage, work.region, work.destination);
  const Value count = work.region[stage.ordered_axis()].length;
  const Value first = builder.index(stage.as<schedule::Sort>().first);
  const Value end =
      builder.index(work.frame.pipeline().value(stage.value).shape[stage.ordered_axis()]);
  const auto point_at = [&](Value position) {
    Point point = walker.here();
    point.move(stage.ordered_axis(), position);
    return std::array{point};
  };
  walker.walk(other_loops(walker, stage), [&] {
    builder.loop(builder.index(0), count, 1, [&](Value position) {
      std::array points = point_at(position);
      walker.evaluate_body(points);
      builder.store(keys, position, points[0][stage.results[0]]);
    });
    builder.sort_keys(keys, count, first, end);
    builder.loop(first, end, 1, [&](Value position) {
      point_at(position)[0].store(work.destination, builder.load(keys, {}, position));
    });
  });
}

}  // namespace frit::codegen::cpu
