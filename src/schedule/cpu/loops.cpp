#include "schedule/cpu/loops.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <utility>

#include "graph/ir/shape.h"
#include "schedule/layout/loop_order.h"
#include "schedule/lower/inlining.h"

namespace frit::schedule::cpu {
namespace {

// In the units of the op table.
constexpr double kLaneCost = 1.5;
constexpr double kShuffledCost = 2.5;
constexpr double kTransposedCost = 4;
constexpr double kRepackedCost = 1.5;
constexpr double kHorizontalCost = 12;
constexpr double kLoopEntryCost = 2;
/// A load that enters a new cache line each time uses little of what it fetches.
constexpr double kScatteredCost = 1;
constexpr int kMostLanes = 32;
/// The body is written out once for each position of an interleaved axis.
constexpr int kMostInterleaved = 4;
/// A transposed load walks a row for each lane, and caches are commonly eight-way.
constexpr int kMostTransposedLanes = 8;
/// So few elements lie in the first cache however they are read.
constexpr double kSmallTranspose = 4096;

/// Whether a strided load is repeated so often that a contiguous copy of what it reads costs
/// nothing.
bool is_repacked(const LoopNest& nest, const Loops& loops, const Expr& load, const Index& address) {
  constexpr double kLeastReuse = 16;
  // A product meets a narrow weight several times along K, as it takes its bits apart.
  const double reuse = nest.points(~load.axes & ~(nest.is_product() ? nest.reduced() : 0));
  return loops.vector_axis != kAbsent && load.kind == Expr::Kind::Load && load.guard.empty() &&
         nest.points() > kSmallTranspose && reuse >= kLeastReuse &&
         std::abs(nest.body.stride_hint(address, loops.vector_axis).value_or(2)) > 1;
}

class Chooser {
 public:
  Chooser(const LoopNest& nest, const AddressOf& address_of, const Index& destination,
          const Target& target)
      : nest_(nest), destination_(destination), registers_(target.vector_registers) {
    int64_t widest = 1;
    if (!nest.is<Reduce>()) {
      addresses_.push_back(destination);
    }
    for (const Expr& expr : nest.body.exprs) {
      widest = std::max(widest, size_of(graph::compute_type(expr.dtype)));
      std::ranges::copy(expr.guard, std::back_inserter(indices_));
      if (expr.kind == Expr::Kind::Load) {
        addresses_.push_back(address_of(expr));
        loads_.emplace_back(&expr, addresses_.back());
      } else {
        std::ranges::copy(expr.index, std::back_inserter(indices_));
      }
    }
    std::ranges::copy(addresses_, std::back_inserter(indices_));
    indices_.push_back(destination);
    lanes_ = std::min(target.vector_bytes / std::min<int>(widest, 4), kMostLanes);
  }

  Loops choose() const {
    std::vector<int> order = nest_.is<Scatter>() ? graph::first_axes(nest_.rank())
                                                 : order_by_stride(nest_, addresses_, true);
    std::erase_if(order, [&](int axis) { return nest_.extents[axis] == 1; });
    Loops best{.order = order, .cost_per_point = scalar_cost(order)};
    for (auto axis = order.rbegin(); axis != order.rend(); ++axis) {
      // Lanes that each write to a place of their own, by an index, only lose the caches.
      const bool strays = nest_.is<Scatter>() && (destination_.axes() & kAnyLoaded) != 0 &&
                          stride(destination_, *axis) != 1;
      if (!nest_.is<Sort>() && !strays && has(nest_.independent_axes() | nest_.reduced(), *axis)) {
        const Loops loops = vectorized(order, *axis);
        best = loops.cost_per_point < best.cost_per_point ? loops : best;
      }
    }
    return best;
  }

 private:
  double scalar_cost(const std::vector<int>& order) const {
    constexpr double kSortCost = 100;
    double cost = nest_.body.arithmetic_cost() + 1.0;
    const int inner =
        nest_.ordered_axis() != kAbsent || order.empty() ? nest_.ordered_axis() : order.back();
    for (const Index& address : addresses_) {
      const bool near = inner == kAbsent || std::abs(stride(address, inner)) <= 2;
      cost += kLaneCost + (near ? 0 : kScatteredCost);
    }
    return nest_.is<Sort>() ? cost + kSortCost : cost;
  }

  int64_t stride(const Index& address, int axis) const {
    return nest_.body.stride_of(address, axis).value_or(INT64_MAX);
  }

  double access_cost(const Index& address, const Loops& loops, bool loads) const {
    const int64_t step = stride(address, loops.vector_axis);
    if (step == 0 || step == 1) {
      return static_cast<double>(step);
    }
    // Such rows of a scan all fall in a few sets of the cache.
    const bool evicts = nest_.is<Scan>() && step % 256 == 0;
    const double by_lane = kLaneCost + kScatteredCost * (evicts ? 3 : 1);
    return (loads ? step == 2 || step == -1 : loops.interleaved_axis != kAbsent)
               ? kShuffledCost
               : by_lane * loops.lanes;
  }

  Loops vectorized(std::vector<int> order, int axis) const {
    std::erase(order, axis);
    const bool reduces = has(nest_.reduced(), axis);
    if (reduces) {
      std::ranges::stable_partition(order, [&](int each) { return !has(nest_.reduced(), each); });
    }
    const auto is_woven_in = [&](int each) {
      return nest_.is<Map>() && stride(destination_, each) == 1 &&
             stride(destination_, axis) == nest_.extents[each] &&
             nest_.extents[each] <= kMostInterleaved;
    };
    const auto woven_end = std::ranges::stable_partition(order, is_woven_in).begin();
    const int interleaved = woven_end == order.begin() ? kAbsent : order[0];
    order.push_back(axis);
    double run = nest_.points(bit(axis));
    for (size_t n = order.size() - 1; n > 0 && axes_join(nest_, indices_, order[n - 1], order[n]);
         --n) {
      run *= nest_.points(bit(order[n - 1]));
    }
    Loops loops{.order = std::move(order), .vector_axis = axis, .interleaved_axis = interleaved};
    loops.lanes = static_cast<int>(
        std::bit_ceil<uint64_t>(static_cast<int>(std::clamp<double>(run, 1, lanes_))));
    find_transposed_axis(loops);
    if (nest_.is<Reduce>()) {
      loops.unrolled =
          nest_.is_product() && reduces ? axes_to_unroll(nest_, nest_.reduced() & ~bit(axis)) : 0;
      find_jams(loops);
    }
    if (loops.transposed_axis != kAbsent && nest_.is<Map>()) {
      loops.lanes = std::min(loops.lanes, kMostTransposedLanes);
    }

    double cost = 1 + nest_.body.arithmetic_cost() +
                  access_cost(destination_, loops, false) /
                      (nest_.is<Reduce>() ? nest_.points(nest_.reduced()) : 1);
    for (const auto& [load, address] : loads_) {
      if (is_repacked(nest_, loops, *load, address)) {
        cost += kRepackedCost;
      } else {
        cost += is_transposed(nest_, loops, *load, address) ? kTransposedCost
                                                            : access_cost(address, loops, true);
      }
    }
    loops.cost_per_point = (cost * std::ceil(run / loops.lanes) + kLoopEntryCost) / run +
                           (reduces ? kHorizontalCost / nest_.points(nest_.reduced()) : 0);
    return loops;
  }

  /// Jams the innermost kept axis if the body is mostly loads, or a product, and one of the loads
  /// is the same all along it. A product's sums then fill the registers with the help of another
  /// axis.
  void find_jams(Loops& loops) const {
    constexpr int kMostArithmetic = 4;
    constexpr int kMostDecoding = 32;
    constexpr int kLeastVectors = 8;
    std::vector<int> kept = loops.order;
    std::erase_if(kept,
                  [&](int axis) { return has(nest_.reduced() | bit(loops.vector_axis), axis); });
    const bool along_lanes = has(nest_.reduced(), loops.vector_axis);
    const bool multiplies = along_lanes && nest_.is_product();
    const int arithmetic = nest_.body.arithmetic_cost();
    if (kept.empty() || arithmetic > (multiplies ? kMostDecoding : kMostArithmetic) ||
        nest_.points(nest_.reduced()) < kLeastVectors * (along_lanes ? loops.lanes : 1)) {
      return;
    }
    const auto is_shared = [&](int along, int differs_along) {
      return std::ranges::any_of(loads_, [&](const auto& load) {
        const AxisSet axes = load.first->axes;
        return has(axes, loops.vector_axis) && has(axes, differs_along) && !has(axes, along);
      });
    };
    const int inner = kept.back();
    if (!is_shared(inner, loops.vector_axis)) {
      return;
    }
    loops.jam = {inner, kJammedRows};
    const auto outer = std::ranges::find_if(kept.rbegin(), kept.rend(), [&](int axis) {
      return is_shared(inner, axis) && is_shared(axis, inner);
    });
    if (multiplies && outer != kept.rend()) {
      const auto rows = static_cast<int64_t>(std::max(nest_.points(bit(inner)), 1.0));
      loops.jam.count = static_cast<int>(ceil_divide(rows, ceil_divide(rows, registers_ / 4)));
      const int spare = 1 + nest_.micro_kernel.temporaries + (arithmetic > 2 ? 3 : 0);
      loops.outer_jam = {*outer,
                         std::min((registers_ - spare) / (loops.jam.count + 1), kJammedRows)};
    }
  }

  void find_transposed_axis(Loops& loops) const {
    const bool possible = (nest_.is<Map>() || nest_.is<Reduce>()) &&
                          nest_.points(bit(loops.vector_axis)) >= kTransposedRun &&
                          (stride(destination_, loops.vector_axis) == 1 || nest_.reduced() != 0);
    // A reduction that reads one tensor can always take that tensor's own direction.
    const auto is_direct = [&](const auto& load) {
      return stride(load.second, loops.vector_axis) == 1 && load.first->axes == nest_.all_axes();
    };
    if (!possible || (nest_.reduced() != 0 && std::ranges::none_of(loads_, is_direct))) {
      return;
    }
    for (const int axis : loops.order) {
      loops.transposed_axis = axis;
      if (nest_.points(bit(axis)) >= kTransposedRun && std::ranges::any_of(loads_, [&](auto& load) {
            return is_transposed(nest_, loops, *load.first, load.second);
          })) {
        return;
      }
    }
    loops.transposed_axis = kAbsent;
  }

  const LoopNest& nest_;
  const Index& destination_;
  const int registers_;
  std::vector<std::pair<const Expr*, Index>> loads_;
  /// Of the accesses that each point makes.
  std::vector<Index> addresses_;
  /// Those, the destination, and every guard and position.
  std::vector<Index> indices_;
  int lanes_ = 1;
};

/// Whether the loops compute a step again and again, because an outer one does not change it.
bool is_recomputed(const LoopNest& nest, int step) {
  constexpr double kLeastRepeats = 16;
  const AxisSet axes = nest.body[step].axes;
  if (nest.body[step].kind != Expr::Kind::Apply || !has(axes, nest.loops.vector_axis) ||
      nest.points(~axes) < kLeastRepeats) {
    return false;
  }
  double repeats = 1;
  for (AxisSet left = axes; const int axis : nest.loops.order) {
    repeats *= left != 0 && !has(axes, axis) ? nest.points(bit(axis)) : 1;
    left &= ~bit(axis);
  }
  const double elements = nest.points(axes);
  return repeats >= kLeastRepeats &&
         !inlining_pays(nest.part(step, axes).body.arithmetic_cost(), repeats * elements, elements);
}

/// Whether a stage that must go point by point has arithmetic that a Map would do in vectors.
bool is_slow_in_order(const LoopNest& nest, int step) {
  constexpr int kLeastCost = 4;
  const Expr& expr = nest.body[step];
  // What is only widened is stored narrow.
  return expr.kind == Expr::Kind::Apply &&
         !(expr.op == graph::Op::Cast && expr.dtype == DType::Int64) &&
         nest.points(expr.axes) > kSmallTranspose &&
         nest.part(step, expr.axes).body.arithmetic_cost() >= kLeastCost;
}

/// The last step that is better off in a stage of its own, or kAbsent.
int step_to_separate(const Pipeline& pipeline, int id) {
  const Stage& stage = pipeline.stage(id);
  const bool is_in_order = stage.loops.vector_axis == kAbsent;
  if (pipeline.value(stage.value).is_packed() ||
      (is_in_order && !stage.is<Scatter>() && stage.ordered_axis() == kAbsent)) {
    return kAbsent;
  }
  for (int step = stage.body.size() - 1; step >= 0; --step) {
    const Expr& expr = stage.body[step];
    if (is_in_order) {
      if (is_slow_in_order(stage, step)) {
        return step;
      }
    } else if (expr.kind != Expr::Kind::Load) {
      // A constant stays one only if all that it loads is.
      if (stage.points() > kSmallTranspose && is_recomputed(stage, step) &&
          !(pipeline.value(stage.value).is_constant && stage.alone(step).loaded_values().empty())) {
        return step;
      }
    } else if (const Index address = pipeline.address(expr);
               is_repacked(stage, stage.loops, expr, address) ||
               (stage.points(expr.axes) > kSmallTranspose &&
                is_transposed(stage, stage.loops, expr, address))) {
      return step;
    }
  }
  return kAbsent;
}

}  // namespace

AxisSet join_axes(LoopNest& map, AxisSet axes, const AddressOf& address_of) {
  std::vector<Index> indices;
  for (const Expr& expr : map.body.exprs) {
    std::ranges::copy(expr.guard, std::back_inserter(indices));
    if (expr.kind == Expr::Kind::Load) {
      indices.push_back(address_of(expr));
    } else {
      std::ranges::copy(expr.index, std::back_inserter(indices));
    }
  }
  const int inner = std::bit_width(axes) - 1;
  AxisSet joined = 0;
  for (int outer = inner - 1;
       outer >= 0 && has(axes, outer) && axes_join(map, indices, outer, inner); --outer) {
    map.extents[inner] *= std::exchange(map.extents[outer], 1);
    joined |= bit(outer);
  }
  for (Expr& expr : joined == 0 ? std::vector<Expr>() : std::exchange(map.body.exprs, {})) {
    substitute_axes(expr, [&](const Atom& atom) {
      return has(joined | bit(inner), atom.variable) ? std::optional(map.position(atom.variable))
                                                     : std::nullopt;
    });
    map.body.add(std::move(expr));
  }
  return joined;
}

bool is_transposed(const LoopNest& nest, const Loops& loops, const Expr& load,
                   const Index& address) {
  if (loops.transposed_axis == kAbsent || load.kind != Expr::Kind::Load || !load.guard.empty()) {
    return false;
  }
  return nest.body.stride_of(address, loops.transposed_axis) == 1 &&
         std::abs(nest.body.stride_hint(address, loops.vector_axis).value_or(0)) >= kTransposedRun;
}

Loops choose_loops(const LoopNest& nest, const AddressOf& address_of, const Index& destination,
                   const Target& target) {
  return Chooser(nest, address_of, destination, target).choose();
}

void separate_steps(Schedule& schedule) {
  Pipeline& pipeline = schedule.pipeline;
  for (const int id : std::vector(pipeline.order())) {
    bool has_changed = false;
    for (int step = step_to_separate(pipeline, id); step != kAbsent;
         step = step_to_separate(pipeline, id)) {
      const int copy = pipeline.extract_copy(id, step, pipeline.stage(id).loops.order);
      schedule::choose_loops(pipeline, copy, schedule.target);
      has_changed = true;
    }
    if (has_changed) {
      schedule::choose_loops(pipeline, id, schedule.target);
    }
  }
}

}  // namespace frit::schedule::cpu
