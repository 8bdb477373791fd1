// The stages in which each point is on its own: maps and scatters.

#include "codegen/cpu/interior.h"
#include "codegen/cpu/prefetch.h"
#include "codegen/cpu/shuffled.h"
#include "codegen/cpu/stages.h"
#include "codegen/cpu/vector_walker.h"

namespace frit::codegen::cpu {
namespace {

struct MapOptions {
  std::vector<Prefetch> prefetches = {};
  /// Where it is given and false, the result is added to what the destination holds.
  Value is_first = {};
  std::span<const schedule::SharedLoop::SideResult> others = {};
};

void emit_loops(Frame& frame, const LoopNest& nest, const Region& region, Location destination,
                const MapOptions& options) {
  const bool may_add = options.is_first && !options.is_first.constant();
  destination.is_non_temporal = !may_add && should_bypass_caches(frame, nest, destination);
  VectorWalker walker(frame, nest, region, destination);
  // Every load comes before any store, as the destination may be the memory of an operand.
  const auto body = [&](std::span<Point> points) {
    walker.evaluate_body(points);
    for (const Point& point : points) {
      for (const auto& [step, place] : options.others) {
        point.store(walker.location_of(place), point[step]);
      }
      const Value result = point[nest.results[0]];
      point.store(destination, may_add ? select(options.is_first, result,
                                                result + point.load(destination, result.dtype()))
                                       : result);
    }
  };
  if (nest.loops.transposed_axis != kAbsent) {
    walk_transposing(frame.builder(), nest, walker, body);
  } else if (may_add || !emit_interleaved(frame.builder(), nest, walker, destination)) {
    const std::vector<Loop>& loops = walker.loops();
    const Rows rows =
        loops.size() < 2 ? Rows{} : Rows{loops[loops.size() - 2].axis, loops.back().interval.most};
    walk_splitting(frame.builder(), nest, walker, [&](std::span<Point> points) {
      walker.prefetch(points, rows);
      issue_prefetches(options.prefetches, points);
      body(points);
    });
  }
}

}  // namespace

void for_each_task(Builder& builder, const schedule::Cluster& /*cluster*/,
                   const std::function<void(Value task)>& body) {
  builder.loop(builder.first_task(), builder.end_task(), 1, body);
}

void emit_map(const Work& work) {
  MapOptions options{prefetches_of(work)};
  const auto* shared = std::get_if<schedule::SharedLoop>(&work.section.loops);
  if (shared != nullptr) {
    options.others = shared->others;
  }
  emit_loops(work.frame, shared != nullptr ? shared->nest : work.stage, work.region,
             work.destination, options);
}

void emit_copy(Frame& frame, const LoopNest& nest, const Region& region,
               const Location& destination, Value is_first) {
  frame.builder().scope(
      [&] { emit_loops(frame, nest, region, destination, {.is_first = is_first}); });
}

void emit_scatter(const Work& work) {
  const graph::Op combiner = work.stage.combiner();
  VectorWalker walker(work.frame, work.stage, work.region, work.destination);
  walker.walk_vectors(walker.loops(), 1, [&](std::span<Point> points) {
    walker.evaluate_body(points);
    Value value = points[0][work.stage.results[0]];
    if (combiner != graph::Op::Store) {
      value =
          combine(combiner, work.dtype(), points[0].load(work.destination, work.dtype()), value);
    }
    points[0].store(work.destination, value);
  });
}

void for_each_point(Frame& frame, const LoopNest& nest, const Region& region,
                    const std::function<void(const Point&)>& visit) {
  VectorWalker walker(frame, nest, region, {});
  walker.walk_vectors(walker.loops(), 1, [&](std::span<Point> points) {
    walker.evaluate_body(points);
    visit(points[0]);
  });
}

}  // namespace frit::codegen::cpu
