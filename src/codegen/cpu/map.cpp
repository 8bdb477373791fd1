// The stages in which each point is on its own: maps, scatters and index checks.

#include "codegen/cpu/interior.h"
#include "codegen/cpu/prefetch.h"
#include "codegen/cpu/shuffled.h"
#include "codegen/cpu/stages.h"
#include "codegen/gpu/stages.h"
#include "codegen/kernel/nest.h"
#include "schedule/cpu/loops.h"

namespace frit::codegen {
namespace {

void choose_own_loops(Frame& frame, Stage& stage, const Index& destination) {
  const auto address_of = [&](const Expr& load) {
    return frame.locate(load.value, load.index).address;
  };
  stage.loops = schedule::choose_loops(stage, address_of, destination, frame.target());
}

}  // namespace

void emit_map(Frame& frame, const Stage& stage, const Region& region, Location destination,
              const MapOptions& options) {
  const bool may_add = options.is_first && !options.is_first.constant();
  destination.streams = !may_add && should_stream(frame, stage, destination);
  Nest nest(frame, stage, region, destination);
  // Every load comes before any store, as the destination may be the memory of an operand.
  const auto body = [&](std::span<Point> points) {
    nest.evaluate(points);
    for (const Point& point : points) {
      for (const auto& [step, place] : options.others) {
        point.store(nest.location_of(place), point[step]);
      }
      const Value result = point[stage.results[0]];
      point.store(destination, may_add ? select(options.is_first, result,
                                                result + point.load(destination, result.dtype()))
                                       : result);
    }
  };
  if (stage.loops.transposed_axis != kAbsent) {
    walk_transposing(frame.builder(), stage, nest, body);
  } else if (may_add || !emit_interleaved(frame.builder(), stage, nest, destination)) {
    const std::vector<Loop>& loops = nest.loops();
    const Rows rows =
        loops.size() < 2 ? Rows{} : Rows{loops[loops.size() - 2].axis, loops.back().interval.most};
    walk_splitting(frame.builder(), stage, nest, [&](std::span<Point> points) {
      nest.prefetch(points, rows);
      run_errands(options.errands, points);
      body(points);
    });
  }
}

void emit_copy(Frame& frame, Stage stage, const Region& region, const Location& destination,
               const MapOptions& options) {
  if (frame.target().gpu) {
    // It walks the side that is in global memory in order.
    choose_own_loops(frame, stage, destination.slot_bytes == 0 ? Index() : destination.address);
    cuda::emit_copy(frame, stage, region, destination, options.is_first);
    return;
  }
  choose_own_loops(frame, stage, destination.address);
  frame.builder().scope([&] { emit_map(frame, stage, region, destination, options); });
}

void emit_scatter(Frame& frame, const Stage& stage, const Region& region,
                  const Location& destination) {
  Nest nest(frame, stage, region, destination);
  const DType dtype = frame.pipeline().values[stage.value].dtype;
  nest.walk_vectors(nest.loops(), 1, [&](std::span<Point> points) {
    nest.evaluate(points);
    Value value = points[0][stage.results[0]];
    if (stage.combiner != graph::Op::Store) {
      value = combine(stage.combiner, dtype, points[0].load(destination, dtype), value);
    }
    points[0].store(destination, value);
  });
}

void emit_checks(Frame& frame, const Stage& stage, const Region& region) {
  for (int step = 0; step < stage.body.size(); ++step) {
    if (stage.body[step].kind != Expr::Kind::Check || stage.body[step].value == kAbsent) {
      continue;
    }
    Stage part = stage.part(step, stage.body[step].axes);
    choose_own_loops(frame, part, {});
    const Expr& check = part.body[part.results[0]];
    const auto report = [&](const Point& point) {
      point.report(check, frame.check_buffer(check.value));
    };
    if (frame.target().gpu) {
      cuda::for_each_point(frame, part, region, report);
      continue;
    }
    Nest nest(frame, part, region, {});
    nest.walk_vectors(nest.loops(), 1, [&](std::span<Point> points) {
      nest.evaluate(points);
      report(points[0]);
    });
  }
}

}  // namespace frit::codegen
