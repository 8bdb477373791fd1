#include "codegen/cpu/sliding.h"

#include <algorithm>
#include <array>
#include <optional>

#include "codegen/kernel/nest.h"

namespace frit::codegen {
namespace {

using schedule::bit;
using schedule::has;

/// A row of the window is unrolled, and all of it is added up in one run.
constexpr int64_t kLongestRow = 11;
constexpr int64_t kLargestWindow = kLongestRow * kLongestRow;
constexpr int kMostArithmetic = 4;
/// Enough to hide the latency of a multiply-add, and to share most loads.
constexpr int64_t kMostResults = 14;

/// One coordinate of the load at `step` is `stride` * results + `dilation` * taps + ...
struct Window {
  int results = kAbsent;
  int taps = kAbsent;
  int step = kAbsent;
  int64_t stride = 0;
  int64_t dilation = 0;
};

std::optional<Window> window_of(const Stage& stage) {
  Window window;
  for (const int axis : stage.loops.order) {
    if (axis != stage.loops.vector_axis) {
      (has(stage.reduced, axis) ? window.taps : window.results) = axis;
    }
  }
  if (window.results == kAbsent || window.taps == kAbsent) {
    return std::nullopt;
  }
  const auto moves = [&](const Index& index) {
    return (index.axes() & (bit(window.results) | bit(window.taps) | schedule::kAnyLoaded)) != 0;
  };
  for (window.step = 0; window.step < stage.body.size(); ++window.step) {
    const Expr& load = stage.body[window.step];
    if (load.kind != Expr::Kind::Load || !load.guard.empty() ||
        std::ranges::count_if(load.index, moves) != 1) {
      continue;
    }
    const Index& coordinate = *std::ranges::find_if(load.index, moves);
    window.stride = stage.body.stride_of(coordinate, window.results).value_or(0);
    window.dilation = stage.body.stride_of(coordinate, window.taps).value_or(0);
    if (window.stride > 0 && window.dilation != 0 &&
        (coordinate.axes() & schedule::kAnyLoaded) == 0) {
      return window;
    }
  }
  return std::nullopt;
}

class Slider {
 public:
  Slider(Frame& frame, const Stage& stage, const Region& region, const Location& destination)
      : builder_(frame.builder()),
        stage_(stage),
        destination_(destination),
        dtype_(frame.pipeline().values[stage.value].dtype),
        window_(*window_of(stage)),
        nest_(frame, stage, region, destination, bit(window_.results) | bit(window_.taps)) {
    for (const Loop& loop : nest_.loops()) {
      if (loop.axis == window_.results) {
        row_ = loop.interval;
      } else if (loop.axis == stage.loops.vector_axis) {
        lanes_ = loop;
      } else if (loop.axis != window_.taps) {
        (has(stage.reduced, loop.axis) ? reduced_ : kept_).push_back(loop);
      }
    }
  }

  /// A strip of one vector keeps all the rows of a window in the first cache. Memory is rather read
  /// in its own order.
  void emit() {
    const LoopList outer = nest_.reads_far() ? LoopList(kept_) : LoopList();
    const LoopList inner = LoopList(kept_).subspan(outer.size());
    nest_.walk(outer, [&] {
      nest_.walk_vectors(std::array{lanes_}, 1, [&](std::span<Point> strip) {
        nest_.walk(inner, [&] { walk_row(nest_.moved(strip, inner)[0]); });
      });
    });
  }

 private:
  int64_t taps() const { return stage_.extents[window_.taps].value(); }

  void walk_row(const Point& point) {
    // Beside the sums, registers hold a row of weights and the operand.
    const int64_t room = std::min(builder_.target().vector_registers - taps() - 2, kMostResults);
    const int64_t most = row_.most.is_constant() ? row_.most.value() : room;
    Value done = builder_.index(0);
    for (int64_t count = schedule::ceil_divide(most, schedule::ceil_divide(most, room));
         count > 0;) {
      const Value end = done + (row_.length - done) / count * count;
      builder_.loop(done, end, count,
                    [&](Value offset) { reduce(point, row_.begin + offset, count); });
      done = end;
      const std::optional<Scalar> rest = (row_.length - done).constant();
      count = rest ? rest->to<int64_t>() : (count + 1) / 3;
    }
  }

  void reduce(const Point& point, Value first, int64_t count) {
    const Value identity =
        constant_of(builder_, graph::identity_of(graph::Op::Add, dtype_), dtype_);
    std::vector<Value> sums(count);
    std::ranges::generate(
        sums, [&] { return builder_.variable(builder_.broadcast(identity, stage_.loops.lanes)); });
    nest_.walk(reduced_,
               [&] { add_row(nest_.moved(std::array{point}, reduced_)[0], first, sums); });
    for (int64_t n = 0; n < count; ++n) {
      Point result = point;
      result.move(window_.results, first + n);
      result.store(destination_, builder_.read(sums[n]));
    }
  }

  /// Those of a later strip. They lie far apart, where the hardware would miss them.
  void fetch_weights(Point point) const {
    for (int step = 0; step < stage_.body.size(); ++step) {
      const Location& location = nest_.location_of(step);
      if (location.slot_bytes == 0 || has(stage_.body[step].axes, window_.results) ||
          !point.is_linear(location.address)) {
        continue;
      }
      for (int64_t tap = 0; tap < taps(); ++tap) {
        point.move(window_.taps, builder_.index(tap));
        prefetch_run(location, point.first_offset(location), 1, 2 * schedule::kAlignment);
      }
    }
  }

  void add_row(const Point& start, Value first, const std::vector<Value>& sums) {
    std::vector<std::array<int64_t, 3>> terms;
    for (int64_t n = 0; n < std::ssize(sums); ++n) {
      for (int64_t tap = 0; tap < taps(); ++tap) {
        terms.push_back({n * window_.stride + tap * window_.dilation, n, tap});
      }
    }
    std::ranges::sort(terms);
    fetch_weights(start);
    Value operand;
    for (size_t term = 0; term < terms.size(); ++term) {
      const auto [place, n, tap] = terms[term];
      Point point = start;
      point.move(window_.results, first + n);
      point.move(window_.taps, builder_.index(tap));
      if (term != 0 && place == terms[term - 1][0]) {
        point.set(window_.step, operand);
      }
      nest_.evaluate({&point, 1});
      operand = point[window_.step];
      builder_.assign(sums[n], point.added_to(builder_.read(sums[n]), dtype_));
    }
  }

  Builder& builder_;
  const Stage& stage_;
  const Location& destination_;
  const DType dtype_;
  const Window window_;
  Nest nest_;
  Loop lanes_;
  Interval row_;
  /// The other loops.
  std::vector<Loop> kept_;
  std::vector<Loop> reduced_;
};

}  // namespace

bool slides(const Stage& stage, const Region& region) {
  if (stage.combiner != graph::Op::Add || stage.loops.lanes == 1 ||
      has(stage.reduced, stage.loops.vector_axis) || stage.loops.transposed_axis != kAbsent ||
      stage.body.arithmetic_cost() > kMostArithmetic ||
      stage.points(stage.reduced) > kLargestWindow) {
    return false;
  }
  for (int axis = 0; axis < stage.rank(); ++axis) {
    const Dim& extent = stage.extents[axis];
    if (has(stage.reduced, axis) &&
        !(region[axis].is_whole && extent.is_constant() && extent.value() <= kLongestRow)) {
      return false;
    }
  }
  return window_of(stage).has_value();
}

void emit_sliding(Frame& frame, const Stage& stage, const Region& region,
                  const Location& destination) {
  Slider(frame, stage, region, destination).emit();
}

}  // namespace frit::codegen
