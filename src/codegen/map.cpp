// The stages in which each point is on its own: maps, scatters and index checks.

#include <algorithm>
#include <array>
#include <numeric>

#include "codegen/elementwise.h"
#include "codegen/interior.h"
#include "codegen/nest.h"
#include "codegen/prefetch.h"
#include "codegen/stages.h"
#include "schedule/loops.h"

namespace frit::codegen {
namespace {

using schedule::kTransposedRun;
using Quad = std::array<Value, kTransposedRun>;

/// Picks from two vectors alike in each group of four lanes, where 4 to 7 name the second's.
Value shuffle_quads(Value a, Value b, const std::array<int, 4>& picks) {
  std::vector<int> lanes(a.lanes());
  for (int lane = 0; lane < a.lanes(); ++lane) {
    lanes[lane] = lane / 4 * 4 + picks[lane % 4] % 4 + picks[lane % 4] / 4 * a.lanes();
  }
  return a.builder->shuffle(a, b, lanes);
}

/// Loads four neighbours for each lane, and gives a vector for each of the four.
Quad load_transposed(Builder& builder, int buffer, Type type, Value offset, int64_t stride) {
  const std::function<Value(int, int)> rows = [&](int first, int lanes) {
    if (lanes == 4) {
      return builder.load_invariant(buffer, {type.dtype, 4}, offset + first * stride);
    }
    std::vector<int> both(lanes);
    std::iota(both.begin(), both.end(), 0);
    const Value low = rows(first, lanes / 2);
    return builder.shuffle(low, rows(first + lanes / 2, lanes / 2), both);
  };
  const Quad row{rows(0, type.lanes), rows(1, type.lanes), rows(2, type.lanes),
                 rows(3, type.lanes)};
  const Quad pairs{
      shuffle_quads(row[0], row[1], {0, 4, 1, 5}), shuffle_quads(row[2], row[3], {0, 4, 1, 5}),
      shuffle_quads(row[0], row[1], {2, 6, 3, 7}), shuffle_quads(row[2], row[3], {2, 6, 3, 7})};
  return {shuffle_quads(pairs[0], pairs[1], {0, 1, 4, 5}),
          shuffle_quads(pairs[0], pairs[1], {2, 3, 6, 7}),
          shuffle_quads(pairs[2], pairs[3], {0, 1, 4, 5}),
          shuffle_quads(pairs[2], pairs[3], {2, 3, 6, 7})};
}

/// Each step along the rows asks for its share of the cache lines of the next `lanes` rows.
void prefetch_next_rows(const Location& location, Value first, Value position, int64_t stride,
                        int lanes) {
  const int64_t steps_in_line = schedule::kAlignment / (location.element_bytes * kTransposedRun);
  const int64_t rows = schedule::ceil_divide(lanes, steps_in_line);
  const Value row = ((position >> 2) & (steps_in_line - 1)) * rows + lanes;
  for (int64_t n = 0; n < rows; ++n) {
    prefetch_run(location, first + (row + n) * stride, 1);
  }
}

/// The transposed axis runs innermost, so that each lane reads along one row for a long while.
void walk_transposing(Builder& builder, const Stage& stage, Nest& nest, const Nest::Body& body) {
  std::vector<Loop> loops = nest.loops();
  const auto found = std::ranges::find(loops, stage.loops.transposed_axis, &Loop::axis);
  const Loop across = *found;
  loops.erase(found);
  const auto points_at = [&](const Point& point, Value offset, int count) {
    std::vector<Point> points(count, point);
    for (int n = 0; n < count; ++n) {
      points[n].move(across.axis, across.interval.begin + offset + n);
    }
    return points;
  };
  const auto run_quad = [&](const Point& point, Value offset) {
    std::vector<Point> points = points_at(point, offset, kTransposedRun);
    for (int step = 0; step < stage.body.size(); ++step) {
      const Location& location = nest.location_of(step);
      if (is_transposed(stage, stage.loops, stage.body[step], location.address) &&
          (location.address.axes() & schedule::kAnyLoaded) == 0) {
        const Value first = points[0].first_offset(location);
        const int64_t stride = *stage.body.stride_of(location.address, stage.loops.vector_axis);
        const Quad quad =
            load_transposed(builder, location.buffer,
                            {carrier_of(stage.body[step].dtype), stage.loops.lanes}, first, stride);
        if (location.is_far(builder.target())) {
          prefetch_next_rows(location, first, offset, stride, stage.loops.lanes);
        }
        for (int n = 0; n < kTransposedRun; ++n) {
          points[n].set(step, quad[n]);
        }
      }
    }
    body(points);
  };
  nest.walk_vectors(loops, 1, [&](std::span<Point> column) {
    const Value length = across.interval.length;
    const Value end =
        column[0].is_full() ? length / kTransposedRun * kTransposedRun : builder.index(0);
    builder.loop(builder.index(0), end, kTransposedRun,
                 [&](Value offset) { run_quad(column[0], offset); });
    if (!column[0].is_full() || across.interval.granule % kTransposedRun != 0) {
      builder.loop(end, length, 1, [&](Value offset) {
        std::vector<Point> points = points_at(column[0], offset, 1);
        body(points);
      });
    }
  });
}

void choose_own_loops(Frame& frame, Stage& stage, const Index& destination) {
  const auto address_of = [&](const Expr& load) {
    return frame.locate(load.value, load.index).address;
  };
  stage.loops = schedule::choose_loops(stage, address_of, destination, frame.target());
}

}  // namespace

void emit_map(Frame& frame, const Stage& stage, const Region& region, Location destination,
              std::span<const Errand> errands) {
  destination.streams = should_stream(frame, stage, destination);
  Nest nest(frame, stage, region, destination);
  // Every load comes before any store, as the destination may be the memory of an operand.
  const auto body = [&](std::span<Point> points) {
    nest.evaluate(points);
    for (const Point& point : points) {
      point.store(destination, point[stage.results[0]]);
    }
  };
  if (stage.loops.transposed_axis != kAbsent) {
    walk_transposing(frame.builder(), stage, nest, body);
  } else {
    const std::vector<Loop>& loops = nest.loops();
    const Rows rows =
        loops.size() < 2 ? Rows{} : Rows{loops[loops.size() - 2].axis, loops.back().interval.most};
    walk_splitting(frame.builder(), stage, nest, [&](std::span<Point> points) {
      nest.prefetch(points, rows);
      for (const auto& [location, ahead] : errands) {
        prefetch_run(location, points[0].first_offset(location),
                     std::ssize(points) * stage.loops.lanes, ahead);
      }
      body(points);
    });
  }
}

void emit_copy(Frame& frame, Stage stage, const Region& region, const Location& destination) {
  choose_own_loops(frame, stage, destination.address);
  frame.builder().scope([&] { emit_map(frame, stage, region, destination); });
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
    if (stage.body[step].kind != Expr::Kind::Check) {
      continue;
    }
    Stage part = stage.part(step, stage.body[step].axes);
    choose_own_loops(frame, part, {});
    const Expr& check = part.body[part.results[0]];
    Nest nest(frame, part, region, {});
    nest.walk_vectors(nest.loops(), 1, [&](std::span<Point> points) {
      nest.evaluate(points);
      points[0].report(check, frame.check_buffer(check.value));
    });
  }
}

}  // namespace frit::codegen
