#include "schedule/cpu/loops.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <utility>

#include "graph/ir/shape.h"
#include "schedule/gpu/loops.h"
#include "schedule/layout/contraction.h"
#include "schedule/lower/inlining.h"

namespace frit::schedule {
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

/// The axes by falling stride in the address that varies with the most points. Those that it does
/// not vary with go first, or last so that it is reused while it is in cache.
std::vector<int> order_by_stride(const Stage& stage, std::span<const Index> addresses, bool reuse) {
  std::vector<int> order = graph::first_axes(stage.rank());
  const auto largest = std::ranges::max_element(addresses, {}, [&](const Index& address) {
    return stage.points(stage.body.axes_of(address));
  });
  if (largest == addresses.end() ||
      (!reuse && stage.body.axes_of(*largest) != bit(stage.rank()) - 1 && stage.reduced == 0)) {
    return order;
  }
  std::vector<int64_t> strides;
  for (const int axis : order) {
    const int64_t stride = std::abs(stage.body.typical_stride(*largest, axis).value_or(INT64_MAX));
    strides.push_back(stride == 0 && !reuse ? INT64_MAX : stride);
  }
  std::ranges::stable_sort(order, std::greater(), [&](int axis) { return strides[axis]; });
  return order;
}

/// Whether a strided load is repeated so often that a contiguous copy of what it reads costs
/// nothing.
bool is_repacked(const Stage& stage, const Loops& loops, const Expr& load, const Index& address) {
  constexpr double kLeastReuse = 16;
  return loops.vector_axis != kAbsent && load.kind == Expr::Kind::Load && load.guard.empty() &&
         stage.points() > kSmallTranspose && stage.points(~load.axes) >= kLeastReuse &&
         std::abs(stage.body.typical_stride(address, loops.vector_axis).value_or(2)) > 1;
}

class Chooser {
 public:
  Chooser(const Stage& stage, const std::function<Index(const Expr&)>& address_of,
          const Index& destination, const Target& target)
      : stage_(stage), destination_(destination) {
    int64_t widest = 1;
    if (stage.kind != Stage::Kind::Reduce) {
      addresses_.push_back(destination);
    }
    for (const Expr& expr : stage.body.exprs) {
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
    std::vector<int> order = stage_.kind == Stage::Kind::Scatter
                                 ? graph::first_axes(stage_.rank())
                                 : order_by_stride(stage_, addresses_, true);
    std::erase_if(order, [&](int axis) { return stage_.extents[axis] == 1; });
    Loops best{.order = order, .cost_per_point = scalar_cost(order)};
    for (auto axis = order.rbegin(); axis != order.rend(); ++axis) {
      if (stage_.kind != Stage::Kind::Sort &&
          has(stage_.independent_axes() | stage_.reduced, *axis)) {
        const Loops loops = vectorized(order, *axis);
        best = loops.cost_per_point < best.cost_per_point ? loops : best;
      }
    }
    return best;
  }

 private:
  double scalar_cost(const std::vector<int>& order) const {
    constexpr double kSortCost = 100;
    double cost = stage_.body.arithmetic_cost() + 1.0;
    const int inner = stage_.axis != kAbsent || order.empty() ? stage_.axis : order.back();
    for (const Index& address : addresses_) {
      const bool near = inner == kAbsent || std::abs(stride(address, inner)) <= 2;
      cost += kLaneCost + (near ? 0 : kScatteredCost);
    }
    return stage_.kind == Stage::Kind::Sort ? cost + kSortCost : cost;
  }

  int64_t stride(const Index& address, int axis) const {
    return stage_.body.stride_of(address, axis).value_or(INT64_MAX);
  }

  double access_cost(const Index& address, const Loops& loops, bool loads) const {
    const int64_t step = stride(address, loops.vector_axis);
    if (step == 0 || step == 1) {
      return static_cast<double>(step);
    }
    return (loads ? step == 2 || step == -1 : loops.interleaved_axis != kAbsent)
               ? kShuffledCost
               : (kLaneCost + kScatteredCost) * loops.lanes;
  }

  Loops vectorized(std::vector<int> order, int axis) const {
    std::erase(order, axis);
    const bool reduces = has(stage_.reduced, axis);
    if (reduces) {
      std::ranges::stable_partition(order, [&](int each) { return !has(stage_.reduced, each); });
    }
    const auto is_woven_in = [&](int each) {
      return stage_.kind == Stage::Kind::Map && stride(destination_, each) == 1 &&
             stride(destination_, axis) == stage_.extents[each] &&
             stage_.extents[each] <= kMostInterleaved;
    };
    const auto woven_end = std::ranges::stable_partition(order, is_woven_in).begin();
    const int interleaved = woven_end == order.begin() ? kAbsent : order[0];
    order.push_back(axis);
    double run = stage_.points(bit(axis));
    for (size_t n = order.size() - 1; n > 0 && axes_join(stage_, indices_, order[n - 1], order[n]);
         --n) {
      run *= stage_.points(bit(order[n - 1]));
    }
    Loops loops{.order = std::move(order), .vector_axis = axis, .interleaved_axis = interleaved};
    loops.lanes = static_cast<int>(
        std::bit_ceil<uint64_t>(static_cast<int>(std::clamp<double>(run, 1, lanes_))));
    find_transposed_axis(loops);
    loops.jammed_axis = stage_.kind == Stage::Kind::Reduce ? find_jammed_axis(loops) : kAbsent;
    if (loops.transposed_axis != kAbsent && stage_.kind == Stage::Kind::Map) {
      loops.lanes = std::min(loops.lanes, kMostTransposedLanes);
    }

    double cost = 1 + stage_.body.arithmetic_cost() +
                  access_cost(destination_, loops, false) /
                      (stage_.kind == Stage::Kind::Reduce ? stage_.points(stage_.reduced) : 1);
    for (const auto& [load, address] : loads_) {
      if (is_repacked(stage_, loops, *load, address)) {
        cost += kRepackedCost;
      } else {
        cost += is_transposed(stage_, loops, *load, address) ? kTransposedCost
                                                             : access_cost(address, loops, true);
      }
    }
    loops.cost_per_point = (cost * std::ceil(run / loops.lanes) + kLoopEntryCost) / run +
                           (reduces ? kHorizontalCost / stage_.points(stage_.reduced) : 0);
    return loops;
  }

  /// The innermost kept axis, if the body is mostly loads and one of them is the same all along it.
  int find_jammed_axis(const Loops& loops) const {
    constexpr int kMostArithmetic = 4;
    constexpr int kLeastVectors = 8;
    std::vector<int> kept = loops.order;
    std::erase_if(kept,
                  [&](int axis) { return has(stage_.reduced | bit(loops.vector_axis), axis); });
    const int terms_in_a_vector = has(stage_.reduced, loops.vector_axis) ? loops.lanes : 1;
    if (kept.empty() || stage_.body.arithmetic_cost() > kMostArithmetic ||
        stage_.points(stage_.reduced) < kLeastVectors * terms_in_a_vector) {
      return kAbsent;
    }
    const int axis = kept.back();
    const auto is_shared = [&](const auto& load) {
      return has(load.first->axes, loops.vector_axis) && !has(load.first->axes, axis);
    };
    return std::ranges::any_of(loads_, is_shared) ? axis : kAbsent;
  }

  void find_transposed_axis(Loops& loops) const {
    const bool possible = (stage_.kind == Stage::Kind::Map || stage_.kind == Stage::Kind::Reduce) &&
                          stage_.points(bit(loops.vector_axis)) >= kTransposedRun &&
                          (stride(destination_, loops.vector_axis) == 1 || stage_.reduced != 0);
    // A reduction that reads one tensor can always take that tensor's own direction.
    const auto is_direct = [&](const auto& load) {
      return stride(load.second, loops.vector_axis) == 1 &&
             load.first->axes == bit(stage_.rank()) - 1;
    };
    if (!possible || (stage_.reduced != 0 && std::ranges::none_of(loads_, is_direct))) {
      return;
    }
    for (const int axis : loops.order) {
      loops.transposed_axis = axis;
      if (stage_.points(bit(axis)) >= kTransposedRun &&
          std::ranges::any_of(loads_, [&](auto& load) {
            return is_transposed(stage_, loops, *load.first, load.second);
          })) {
        return;
      }
    }
    loops.transposed_axis = kAbsent;
  }

  const Stage& stage_;
  const Index& destination_;
  std::vector<std::pair<const Expr*, Index>> loads_;
  /// Of the accesses that each point makes.
  std::vector<Index> addresses_;
  /// Those, the destination, and every guard and position.
  std::vector<Index> indices_;
  int lanes_ = 1;
};

/// Whether the loops compute a step again and again, because an outer one does not change it.
bool is_recomputed(const Stage& stage, int step) {
  constexpr double kLeastRepeats = 16;
  const AxisSet axes = stage.body[step].axes;
  if (stage.body[step].kind != Expr::Kind::Apply || !has(axes, stage.loops.vector_axis) ||
      stage.points(~axes) < kLeastRepeats) {
    return false;
  }
  double repeats = 1;
  for (AxisSet left = axes; const int axis : stage.loops.order) {
    repeats *= left != 0 && !has(axes, axis) ? stage.points(bit(axis)) : 1;
    left &= ~bit(axis);
  }
  const double elements = stage.points(axes);
  return repeats >= kLeastRepeats && !inlining_pays(stage.part(step, axes).body.arithmetic_cost(),
                                                    repeats * elements, elements);
}

/// The last step that is better off in a stage of its own, or kAbsent.
int step_to_separate(const Pipeline& pipeline, int id) {
  const Stage& stage = pipeline.stages[id];
  if (stage.loops.vector_axis == kAbsent || pipeline.values[stage.value].is_packed) {
    return kAbsent;
  }
  for (int step = stage.body.size() - 1; step >= 0; --step) {
    const Expr& expr = stage.body[step];
    if (expr.kind != Expr::Kind::Load) {
      if (stage.points() > kSmallTranspose && is_recomputed(stage, step)) {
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

std::vector<int> order_of_reads(const Pipeline& pipeline, const Stage& stage) {
  std::vector<Index> addresses;
  for (const Expr& expr : stage.body.exprs) {
    if (expr.kind == Expr::Kind::Load) {
      addresses.push_back(pipeline.address(expr));
    }
  }
  return order_by_stride(stage, addresses, false);
}

bool axes_join(const Stage& stage, std::span<const Index> indices, int outer, int inner) {
  const bool is_ordered = stage.reduced == 0 && (outer == stage.axis || inner == stage.axis);
  return has(stage.reduced, outer) == has(stage.reduced, inner) && !is_ordered &&
         std::ranges::all_of(indices, [&](const Index& index) {
           const std::optional<Dim> step = stage.body.exact_stride(index, inner);
           return step && stage.body.exact_stride(index, outer) == *step * stage.extents[inner];
         });
}

AxisSet join_axes(Stage& map, AxisSet axes, const std::function<Index(const Expr&)>& address_of) {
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

bool is_transposed(const Stage& stage, const Loops& loops, const Expr& load, const Index& address) {
  if (loops.transposed_axis == kAbsent || load.kind != Expr::Kind::Load || !load.guard.empty()) {
    return false;
  }
  return stage.body.stride_of(address, loops.transposed_axis) == 1 &&
         std::abs(stage.body.typical_stride(address, loops.vector_axis).value_or(0)) >=
             kTransposedRun;
}

Loops choose_loops(const Stage& stage, const std::function<Index(const Expr&)>& address_of,
                   const Index& destination, const Target& target) {
  return target.gpu ? gpu::choose_loops(stage, address_of, destination)
                    : Chooser(stage, address_of, destination, target).choose();
}

void choose_loops(Pipeline& pipeline, int id, const Target& target) {
  Stage& stage = pipeline.stages[id];
  const auto address_of = [&](const Expr& load) { return pipeline.address(load); };
  stage.loops = stage.kind == Stage::Kind::Contract
                    ? contract_loops(pipeline, stage, target)
                    : choose_loops(stage, address_of, pipeline.destination(stage), target);
}

void separate_steps(Pipeline& pipeline, const Target& target) {
  for (const int id : std::exchange(pipeline.order, {})) {
    bool has_changed = false;
    for (int step = step_to_separate(pipeline, id); step != kAbsent;
         step = step_to_separate(pipeline, id)) {
      const Stage& stage = pipeline.stages[id];
      const AxisSet axes = stage.body[step].axes;
      std::vector<int> order;
      for (const int axis : stage.loops.order) {
        if (has(axes, axis)) {
          order.push_back(std::popcount(axes & (bit(axis) - 1)));
        }
      }
      const int copy = pipeline.extract(id, step);
      ValueInfo& value = pipeline.values[pipeline.stages[copy].value];
      value.layout = Layout::dense(value.shape, order);
      pipeline.stages[copy].instructions.clear();
      choose_loops(pipeline, copy, target);
      pipeline.order.push_back(copy);
      has_changed = true;
    }
    if (has_changed) {
      choose_loops(pipeline, id, target);
    }
    pipeline.order.push_back(id);
  }
}

}  // namespace frit::schedule
