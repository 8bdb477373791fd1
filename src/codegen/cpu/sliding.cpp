#include "codegen/cpu/sliding.h"

#include <algorithm>
#include <array>
#include <optional>

#include "codegen/cpu/vector_walker.h"

namespace frit::codegen::cpu {
namespace {

using schedule::bit;
using schedule::has;

/// Enough to hide the latency of a multiply-add, and to share most loads.
constexpr int64_t kMostResults = 14;

class Slider {
 public:
  Slider(const Work& work, const schedule::SlidingWindow& window)
      : builder_(work.frame.builder()),
        stage_(work.stage),
        destination_(work.destination),
        dtype_(work.dtype()),
        window_(window),
        walker_(work.frame, stage_, work.region, destination_,
                bit(window.results) | bit(window.taps)) {
    for (const Loop& loop : walker_.loops()) {
      if (loop.axis == window_.results) {
        row_ = loop.interval;
      } else if (loop.axis == stage_.loops.vector_axis) {
        lanes_ = loop;
      } else if (loop.axis != window_.taps) {
        (has(stage_.reduced(), loop.axis) ? reduced_ : kept_).push_back(loop);
      }
    }
  }

  /// A strip of one vector keeps all the rows of a window in the first cache. Memory is rather read
  /// in its own order.
  void emit() {
    const LoopList outer = walker_.reads_far() ? LoopList(kept_) : LoopList();
    const LoopList inner = LoopList(kept_).subspan(outer.size());
    walker_.walk(outer, [&] {
      walker_.walk_vectors(std::array{lanes_}, 1, [&](std::span<Point> strip) {
        walker_.walk(inner, [&] { walk_row(walker_.moved(strip, inner)[0]); });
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
    walker_.walk(reduced_,
                 [&] { add_row(walker_.moved(std::array{point}, reduced_)[0], first, sums); });
    for (int64_t n = 0; n < count; ++n) {
      Point result = point;
      result.move(window_.results, first + n);
      result.store(destination_, builder_.read(sums[n]));
    }
  }

  /// Those of a later strip. They lie far apart, where the hardware would miss them.
  void fetch_weights(Point point) const {
    for (int step = 0; step < stage_.body.size(); ++step) {
      const Location& location = walker_.location_of(step);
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
      walker_.evaluate_body({&point, 1});
      operand = point[window_.step];
      builder_.assign(sums[n], point.added_to(builder_.read(sums[n]), dtype_));
    }
  }

  Builder& builder_;
  const Stage& stage_;
  const Location& destination_;
  const DType dtype_;
  const schedule::SlidingWindow& window_;
  VectorWalker walker_;
  Loop lanes_;
  Interval row_;
  /// The other loops.
  std::vector<Loop> kept_;
  std::vector<Loop> reduced_;
};

}  // namespace

void emit_sliding(const Work& work, const schedule::SlidingWindow& window) {
  Slider(work, window).emit();
}

}  // namespace frit::codegen::cpu
