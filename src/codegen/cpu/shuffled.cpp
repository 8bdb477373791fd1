#include "codegen/cpu/shuffled.h"

#include <algorithm>
#include <array>
#include <numeric>

#include "codegen/math/elementwise.h"
#include "schedule/cpu/loops.h"

namespace frit::codegen::cpu {
namespace {

using schedule::cpu::kTransposedRun;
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
Quad load_transposed(Builder& builder, int buffer, Type type, Value offset, const Dim& stride) {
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
void prefetch_next_rows(const Location& location, Value first, Value position, const Dim& stride,
                        int lanes) {
  const int64_t steps_in_line = schedule::kAlignment / (location.element_bytes * kTransposedRun);
  const int64_t rows = schedule::ceil_divide(lanes, steps_in_line);
  const Value row = ((position >> 2) & (steps_in_line - 1)) * rows + lanes;
  for (int64_t n = 0; n < rows; ++n) {
    prefetch_run(location, first + (row + n) * stride, 1);
  }
}

/// Vector `part` of what the lanes of `strands` make when taken in turns.
Value weave(const std::vector<Value>& strands, int part) {
  const int lanes = strands[0].lanes();
  const auto count = static_cast<int>(strands.size());
  Value woven = strands[0];
  for (int strand = 1; strand < count; ++strand) {
    std::vector<int> picks(lanes);
    for (int lane = 0; lane < lanes; ++lane) {
      const int place = part * lanes + lane;
      const int kept = strand == 1 ? place / count : lane;
      picks[lane] = place % count == strand ? lanes + place / count : kept;
    }
    woven = woven.builder->shuffle(woven, strands[strand], picks);
  }
  return woven;
}

}  // namespace

void walk_transposing(Builder& builder, const LoopNest& nest, VectorWalker& walker,
                      const VectorWalker::Body& body) {
  std::vector<Loop> loops = walker.loops();
  const auto found = std::ranges::find(loops, nest.loops.transposed_axis, &Loop::axis);
  const Loop across = std::move(*found);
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
    for (int step = 0; step < nest.body.size(); ++step) {
      const Location& location = walker.location_of(step);
      if (schedule::cpu::is_transposed(nest, nest.loops, nest.body[step], location.address) &&
          (location.address.axes() & schedule::kAnyLoaded) == 0) {
        const Value first = points[0].first_offset(location);
        const Dim stride = *nest.body.exact_stride(location.address, nest.loops.vector_axis);
        const Quad quad =
            load_transposed(builder, location.buffer,
                            {storage_type(nest.body[step].dtype), nest.loops.lanes}, first, stride);
        if (location.is_far(builder.target())) {
          prefetch_next_rows(location, first, offset, stride, nest.loops.lanes);
        }
        for (int n = 0; n < kTransposedRun; ++n) {
          points[n].set(step, quad[n]);
        }
      }
    }
    body(points);
  };
  walker.walk_vectors(loops, 1, [&](std::span<Point> column) {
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

bool emit_interleaved(Builder& builder, const LoopNest& nest, VectorWalker& walker,
                      const Location& destination) {
  const int axis = nest.loops.interleaved_axis;
  const int lanes = nest.loops.lanes;
  std::vector<Loop> loops = walker.loops();
  const auto tiny = std::ranges::find(loops, axis, &Loop::axis);
  if (tiny == loops.end() || !tiny->interval.is_whole ||
      tiny->interval.most != nest.extents[axis] || destination.address.stride(axis) != Dim(1) ||
      destination.address.stride(nest.loops.vector_axis) != nest.extents[axis]) {
    return false;
  }
  loops.erase(tiny);
  walker.walk_vectors(loops, 1, [&](std::span<Point> first) {
    std::vector<Point> points(nest.extents[axis], first[0]);
    for (int n = 0; n < std::ssize(points); ++n) {
      points[n].move(axis, builder.index(n));
    }
    walker.evaluate_body(points);
    std::vector<Value> strands;
    std::ranges::transform(points, std::back_inserter(strands), [&](const Point& point) {
      return builder.broadcast(point[nest.results[0]], lanes);
    });
    for (int n = 0; n < std::ssize(points); ++n) {
      if (first[0].is_full()) {
        builder.store(destination.buffer, points[0].first_offset(destination) + n * lanes,
                      weave(strands, n));
      } else {
        points[n].store(destination, strands[n]);
      }
    }
  });
  return true;
}

}  // namespace frit::codegen::cpu
