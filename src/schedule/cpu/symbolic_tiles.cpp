#include "schedule/cpu/symbolic_tiles.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>

#include "graph/ir/shape.h"
#include "schedule/fusion/outgrowing.h"
#include "schedule/tiling/descent.h"

namespace frit::schedule::cpu {
namespace {

/// More tasks balance better, and fewer share more of their operands.
constexpr std::array<int64_t, 3> kTasksPerThread{1, 2, 4};
/// Long rows shrink a tile to no less than this part of its limit.
constexpr int64_t kMostShrinking = 8;
/// Keeps the expressions clear of overflow. No cache holds so many elements.
constexpr double kMostRoom = 0x1p40;
/// What suits the largest sample may be far more elements than any cache holds.
constexpr double kMostInATile = 0x1p20;
/// A sum that is split takes a second kernel at every size, which a small sample does not show.
constexpr double kSplitPenalty = 1.1;
/// Scratch that outgrows the cache at the largest sample counts for this power of its excess. The
/// sample stands for sizes that most programs never meet.
constexpr double kWeightOfExcess = 0.1;
/// A thread is worth starting for this many cycles of work.
constexpr double kCyclesPerThread = 24000;

/// The members of a cluster may be vast along different axes, so a sample's numbers stop growing
/// where they are beyond all room.
Dim capped_product(const Dim& a, const Dim& b) {
  if (!a.is_constant() || !b.is_constant()) {
    return a * b;
  }
  const double product = static_cast<double>(a.value()) * static_cast<double>(b.value());
  return static_cast<int64_t>(std::min(product, 2 * kMostRoom));
}

/// The choice that the search makes.
struct Rule {
  /// For each axis. It is 0 where the axis is left whole.
  std::vector<int64_t> limits;
  int64_t tasks = 1;
};

/// The cluster with the extents of one sample.
struct Twin {
  const Pipeline* pipeline = nullptr;
  Cluster cluster;
  std::function<Estimate()> estimate = nullptr;
};

class RuleSearch {
 public:
  RuleSearch(const Dataflow& flow, Cluster& cluster, const SymbolicChoices& choices)
      : flow_(flow), cluster_(cluster), choices_(choices) {
    for (size_t n = 0; n < twins_.size(); ++n) {
      const Sample& sample = *flow.samples[n];
      twins_[n] = {&sample.pipeline, cluster};
      for (TileAxis& axis : twins_[n].cluster.axes) {
        axis.extent = sample.extent(axis.extent);
        axis.size = sample.extent(axis.size);
        axis.summed_bytes = sample.extent(axis.summed_bytes);
      }
      twins_[n].estimate = choices.model_of(sample.flow, twins_[n].cluster);
    }
    for (int axis = 0; axis < std::ssize(cluster.axes); ++axis) {
      const TileAxis& largest = twins_.back().cluster.axes[axis];
      std::vector<int64_t>& sizes = candidates_.emplace_back(choices.sizes_of(largest));
      symbols_in_a_tile_.push_back(symbols_in_a_tile(axis));
      const bool is_walked = cluster.is_sequential && cluster.axes[axis].is_cut();
      if (!is_elastic(axis) && !is_walked && !must_walk(axis)) {
        sizes[0] = 0;
      } else if (sizes.size() > 1 && graph::upper_bound(cluster.axes[axis].extent) > sizes[0]) {
        // A longer axis is cut, so a sample must show what that costs.
        sizes.erase(sizes.begin());
      }
    }
  }

  void run() {
    std::vector<int> counts;
    counts.reserve(candidates_.size() + 1);
    for (const std::vector<int64_t>& sizes : candidates_) {
      counts.push_back(static_cast<int>(sizes.size()));
    }
    counts.push_back(choices_.threads > 1 ? kTasksPerThread.size() : 1);
    const Rule best = rule_at(
        descend_candidates(counts, [&](const Choice& choice) { return cost_of(rule_at(choice)); }));
    cost_of(best);
    apply(best, flow_.pipeline, cluster_);
    cluster_.estimate = estimates_[1];
    for (size_t n = 0; n < twins_.size(); ++n) {
      cluster_.estimate.sampled_cycles[n] = cycles_of(n);
    }
    cluster_.estimate.workers = choices_.threads;
    cluster_.worthwhile_workers = min(worthwhile_workers(), cluster_.tasks());
  }

 private:
  /// Whether the size of its tiles is an expression.
  bool is_elastic(int axis) const {
    return !cluster_.axes[axis].extent.is_constant() && !cluster_.axes[axis].reduces;
  }

  /// If the axis is a symbolic sum: the most such sums and whole symbolic axes that a tile with it
  /// spans.
  int symbols_in_a_tile(int axis) const {
    const auto is_long_sum = [&](const Span& span) {
      return span.tile_axis != kAbsent && cluster_.axes[span.tile_axis].reduces &&
             !cluster_.axes[span.tile_axis].extent.is_constant();
    };
    int64_t most = 0;
    for (const Member& member : cluster_.members) {
      const Stage& stage = flow_.pipeline.stage(member.stage);
      const auto kept =
          std::span(member.spans).first(stage.rank() - std::popcount(stage.reduced()));
      if (is_long_sum({axis}) && (member.home == Home::Tile || stage.is<Contract>()) &&
          std::ranges::count(kept, axis, &Span::tile_axis) != 0) {
        const int whole = std::popcount(whole_symbolic_axes(stage, member) & ~stage.reduced());
        most = std::max<int64_t>(most, std::ranges::count_if(kept, is_long_sum) + whole);
      }
    }
    return static_cast<int>(most);
  }

  /// Whether a tile would otherwise grow with the product of a summed axis and another symbol.
  bool must_walk(int axis) const { return symbols_in_a_tile_[axis] > 1; }

  int splits_of(const Rule& rule) const {
    int splits = 0;
    for (size_t axis = 0; axis < rule.limits.size(); ++axis) {
      splits += cluster_.axes[axis].reduces && rule.limits[axis] != 0 ? 1 : 0;
    }
    return splits;
  }

  Rule rule_at(const Choice& choice) const {
    Rule rule{.tasks = choices_.threads * kTasksPerThread[choice.back()]};
    for (size_t axis = 0; axis < candidates_.size(); ++axis) {
      rule.limits.push_back(candidates_[axis][choice[axis]]);
    }
    return rule;
  }

  /// The elements that the members' values have for one position of the elastic axes.
  Dim breadth(const Pipeline& pipeline, const Cluster& tiled) const {
    Dim sum = 0;
    for (const Member& member : tiled.members) {
      const Stage& stage = pipeline.stage(member.stage);
      Dim elements = 1;
      for (int axis = 0; axis < stage.rank() && !has(stage.reduced(), axis); ++axis) {
        const int along = member.spans[axis].tile_axis;
        if (along == kAbsent || !is_elastic(along)) {
          elements *= along == kAbsent ? stage.extents[axis] : tiled.axes[along].size;
        }
      }
      sum += elements;
    }
    return graph::grouped(sum);
  }

  /// Sets the tiles of the cluster itself, or of a twin. The largest twin must have had its turn.
  void apply(const Rule& rule, const Pipeline& pipeline, Cluster& tiled) const {
    const Twin& largest = twins_.back();
    const bool is_vast = &tiled == &cluster_ && breadth(*largest.pipeline, largest.cluster) >
                                                    static_cast<int64_t>(kMostInATile);
    Dim tasks = 1;
    tiled.is_sequential = splits_of(rule) > 1;
    for (int n = 0; n < std::ssize(tiled.axes); ++n) {
      TileAxis& axis = tiled.axes[n];
      const Dim limit = rule.limits[n];
      axis.size =
          is_elastic(n) || limit == 0 || provably_at_most(axis.extent, limit) ? axis.extent : limit;
      // A vast tile, or one with whole rows, cannot afford room for rows that do not exist.
      const bool has_whole_rows = symbols_in_a_tile_[n] > (tiled.is_sequential ? 2 : 1);
      axis.size = has_whole_rows || (is_vast && symbols_in_a_tile_[n] > 0)
                      ? min(axis.size, axis.extent)
                      : axis.size;
      axis.chunk = axis.reduces && tiled.is_sequential ? axis.extent : axis.size;
      tasks = axis.reduces ? tasks : capped_product(tasks, ceil_divide(axis.extent, axis.size));
    }
    cut_elastic_axes(rule, pipeline, tiled, tasks);
    if (const int accumulated = tiled.accumulated_axis(); accumulated != kAbsent) {
      TileAxis& axis = tiled.axes[accumulated];
      axis.chunk = axis.chunk_for(choices_.most_chunks / tasks);
    }
  }

  /// Goes outward, and multiplies `tasks` by the tiles along each.
  void cut_elastic_axes(const Rule& rule, const Pipeline& pipeline, Cluster& tiled,
                        Dim& tasks) const {
    const Twin& largest = twins_.back();
    auto room = static_cast<double>(breadth(*largest.pipeline, largest.cluster).value());
    Dim used = breadth(pipeline, tiled);
    for (int n = static_cast<int>(tiled.axes.size()) - 1; n >= 0; --n) {
      if (!is_elastic(n)) {
        continue;
      }
      TileAxis& axis = tiled.axes[n];
      const int64_t granule = axis.granule;
      const int64_t granules = ceil_divide(rule.limits[n], granule);
      room = std::min(room * static_cast<double>(granules * granule), kMostRoom);
      // No tile is shorter than its granule along the axes outside this one.
      double own_room = kMostInATile;
      for (int outer = 0; outer < n; ++outer) {
        own_room /= is_elastic(outer) ? static_cast<double>(tiled.axes[outer].granule) : 1;
      }
      const Dim most = max(static_cast<int64_t>(std::min(room, own_room)) / granule / used,
                           ceil_divide(granules, kMostShrinking)) *
                       granule;
      // The axes outside this one give tasks more cheaply.
      Dim possible = tasks;
      for (int outer = 0; outer < n; ++outer) {
        possible =
            is_elastic(outer) ? capped_product(possible, tiled.axes[outer].extent) : possible;
      }
      const Dim parts = round_up(ceil_divide(axis.extent, most), ceil_divide(rule.tasks, possible));
      axis.chunk = axis.size = min(round_up(ceil_divide(axis.extent, parts), granule), axis.extent);
      used = capped_product(used, axis.size);
      tasks = capped_product(tasks, ceil_divide(axis.extent, axis.size));
    }
  }

  double cycles_of(size_t sample) const {
    const Estimate& estimate = estimates_[sample];
    const bool is_largest = sample + 1 == estimates_.size();
    return estimate.cycles * (is_largest ? std::pow(estimate.excess, kWeightOfExcess - 1) : 1);
  }

  /// The geometric mean over the samples, so that a tenth of the time counts alike at each.
  double cost_of(const Rule& rule) {
    const int splits = splits_of(rule);
    if (splits > 1 && std::ranges::max(symbols_in_a_tile_) <= 1) {
      return INFINITY;
    }
    double product = 1;
    for (size_t n = twins_.size(); n-- > 0;) {
      apply(rule, *twins_[n].pipeline, twins_[n].cluster);
      estimates_[n] = twins_[n].estimate();
      product *= cycles_of(n);
    }
    return std::cbrt(product) * (splits == 1 ? kSplitPenalty : 1);
  }

  /// Takes the time to be in proportion to the points of the largest member. Its rate is that of
  /// the first sample that is worth a second thread, as fixed costs weigh more in a smaller one.
  Dim worthwhile_workers() const {
    const auto is_worthwhile = [](const Estimate& at) {
      return at.serial_cycles > kCyclesPerThread;
    };
    const size_t sample =
        std::find_if(estimates_.begin(), estimates_.end() - 1, is_worthwhile) - estimates_.begin();
    const auto points = [&](const Member& member) {
      return twins_[sample].pipeline->stage(member.stage).points();
    };
    const auto growth = [&](const Member& member) {
      const Stage& stage = flow_.pipeline.stage(member.stage);
      return graph::is_constant(stage.extents)
                 ? 0
                 : twins_.back().pipeline->stage(member.stage).points();
    };
    const Member& largest = *std::ranges::max_element(cluster_.members, {}, growth);
    const double per_thread = points(largest) * kCyclesPerThread / estimates_[sample].serial_cycles;
    // So many points are worth any machine's threads, and the product cannot overflow.
    constexpr int64_t kPlenty = INT32_MAX;
    Dim all = 1;
    for (const Dim& extent : flow_.pipeline.stage(largest.stage).extents) {
      all = min(all * min(extent, kPlenty), kPlenty);
    }
    return all / static_cast<int64_t>(std::clamp(per_thread, 1.0, kMostRoom)) + 1;
  }

  const Dataflow& flow_;
  Cluster& cluster_;
  const SymbolicChoices& choices_;
  std::vector<int> symbols_in_a_tile_;
  std::array<Twin, kSamples> twins_;
  /// Of the rule that was judged last.
  std::array<Estimate, kSamples> estimates_;
  std::vector<std::vector<int64_t>> candidates_;
};

}  // namespace

void search_symbolic_tiles(const Dataflow& flow, Cluster& cluster, const SymbolicChoices& choices) {
  RuleSearch(flow, cluster, choices).run();
}

}  // namespace frit::schedule::cpu
