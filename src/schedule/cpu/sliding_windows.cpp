#include "schedule/cpu/sliding_windows.h"

#include <algorithm>
#include <optional>

namespace frit::schedule::cpu {
namespace {

/// A row of the window is unrolled, and all of it is added up in one run.
constexpr int64_t kLongestRow = 11;
constexpr int64_t kLargestWindow = kLongestRow * kLongestRow;
constexpr int kMostArithmetic = 4;

bool may_slide(const Cluster& cluster, const Member& member, const Stage& stage) {
  if (!stage.is<Reduce>() || stage.combiner() != graph::Op::Add || stage.loops.lanes == 1 ||
      has(stage.reduced(), stage.loops.vector_axis) || stage.loops.transposed_axis != kAbsent ||
      stage.body.arithmetic_cost() > kMostArithmetic ||
      stage.points(stage.reduced()) > kLargestWindow) {
    return false;
  }
  for (int axis = 0; axis < stage.rank(); ++axis) {
    const Dim& extent = stage.extents[axis];
    if (has(stage.reduced(), axis) && !(cluster.is_whole(member, axis) && extent.is_constant() &&
                                        extent.value() <= kLongestRow)) {
      return false;
    }
  }
  return true;
}

std::optional<SlidingWindow> window_of(const Stage& stage) {
  SlidingWindow window;
  for (const int axis : stage.loops.order) {
    if (axis != stage.loops.vector_axis) {
      (has(stage.reduced(), axis) ? window.taps : window.results) = axis;
    }
  }
  if (window.results == kAbsent || window.taps == kAbsent) {
    return std::nullopt;
  }
  const auto moves = [&](const Index& index) {
    return (index.axes() & (bit(window.results) | bit(window.taps) | kAnyLoaded)) != 0;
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
    if (window.stride > 0 && window.dilation != 0 && (coordinate.axes() & kAnyLoaded) == 0) {
      return window;
    }
  }
  return std::nullopt;
}

}  // namespace

void find_sliding_windows(Schedule& schedule) {
  for (Cluster& cluster : schedule.clusters) {
    for (Section& section : cluster.loops.sections) {
      const Member& member = cluster.members[section.first];
      const Stage& stage = schedule.pipeline.stage(member.stage);
      if (const auto window = may_slide(cluster, member, stage) ? window_of(stage) : std::nullopt) {
        section.loops = *window;
      }
    }
  }
}

}  // namespace frit::schedule::cpu
