#include "schedule/tiling/tile_axes.h"

#include <algorithm>
#include <ranges>
#include <utility>

#include "schedule/attention/online_softmax.h"
#include "schedule/backend.h"

namespace frit::schedule {
namespace {

/// A wider halo would mostly recompute its neighbours' tiles.
constexpr int64_t kWidestHalo = 64;
/// Strides multiply from one stage to the next, and this keeps their product small.
constexpr int64_t kMostScale = 64;

/// A consumer's axis and a producer's, as places in the list of all the members' axes.
struct Tie {
  int consumer = 0;
  int producer = 0;
  Span read;
};

/// Reads an index as a multiple of one axis, plus a halo.
std::optional<Span> as_axis_with_halo(const Stage& stage, const Index& index, int64_t most_scale) {
  int axis = kAbsent;
  int64_t scale = 1;
  const auto reach = [&](int of, int64_t step) {
    return static_cast<double>(step) * (stage.points(bit(of)) - 1);
  };
  for (const auto& [atom, coefficient] : index.terms()) {
    if (atom->kind == Atom::Kind::Variable && atom->variable < kFirstLoaded &&
        coefficient.is_constant() && coefficient >= 1 && coefficient <= most_scale &&
        (axis == kAbsent || reach(atom->variable, coefficient) > reach(axis, scale))) {
      axis = atom->variable;
      scale = coefficient;
    }
  }
  if (axis == kAbsent) {
    return std::nullopt;
  }
  const Range halo = (index - stage.position(axis) * scale).range();
  return halo.low.is_constant() && halo.high.is_constant() && halo.high - halo.low <= kWidestHalo
             ? std::optional(Span{axis, halo.low, halo.high, scale})
             : std::nullopt;
}

class AxisClasses {
 public:
  AxisClasses(const Dataflow& flow, std::span<const int> stages, const Target& target)
      : flow_(flow), is_flexible_(backend_of(target).has_flexible_tiles) {
    if (flow.samples.empty()) {
      cluster_.softmax = find_online_softmax(flow.pipeline, stages, target);
    }
    for (const int id : stages) {
      const auto member = static_cast<int>(cluster_.members.size());
      cluster_.members.push_back({.stage = id, .home = home_of(id, stages)});
      first_axis_.push_back(static_cast<int>(axes_.size()));
      for (int axis = 0; axis < stage(member).rank(); ++axis) {
        axes_.push_back({.parent = static_cast<int>(axes_.size()), .members = 1U << member});
      }
    }
  }

  Cluster find() && {
    for (int member = 0; member < size(); ++member) {
      tie_to_producers(member);
    }
    for (int member = 0; member < size(); ++member) {
      tie_to_siblings(member);
    }
    propagate_halos();
    if (cluster_.softmax && !admit(*cluster_.softmax)) {
      cluster_.softmax.reset();
    }
    for (int member = 0; member < size(); ++member) {
      judge_axes(member);
    }
    collect();
    if (!std::ranges::all_of(cluster_.members,
                             [&](auto& member) { return writes_safely(member); })) {
      cluster_.axes.clear();
      cluster_.obstacle = "one tile would overwrite what another uses";
      for (Member& member : cluster_.members) {
        std::ranges::fill(member.spans, Span{});
      }
    }
    return std::move(cluster_);
  }

 private:
  struct Axis {
    int parent = 0;
    /// What a tile needs of this axis, once some consumer has asked.
    std::optional<Span> halo = std::nullopt;
    // These hold for a class, at its root.
    uint32_t members = 0;
    const char* obstacle = nullptr;
    Dim extent = 0;
    bool reduces = false;
    bool is_online = false;
    int tile_axis = kAbsent;
  };

  int size() const { return static_cast<int>(cluster_.members.size()); }
  const Stage& stage(int member) const {
    return flow_.pipeline.stage(cluster_.members[member].stage);
  }

  Home home_of(int id, std::span<const int> stages) const {
    const int value = flow_.pipeline.stage(id).value;
    const ValueInfo& info = flow_.pipeline.value(value);
    const std::vector<int>& readers = flow_.readers[value];
    const bool is_private =
        !readers.empty() && readers.size() < stages.size() &&
        std::ranges::all_of(
            readers, [&](int reader) { return std::ranges::find(stages, reader) != stages.end(); });
    const bool needs_memory = info.output() != kAbsent || info.replaces != kAbsent ||
                              flow_.is_replaced[value] || flow_.pipeline.stage(id).is<Scatter>();
    return is_private && !needs_memory ? Home::Tile : Home::Slot;
  }

  Axis& root(int axis) {
    while (axes_[axis].parent != axis) {
      axis = axes_[axis].parent = axes_[axes_[axis].parent].parent;
    }
    return axes_[axis];
  }

  void forbid(int axis, const char* obstacle) {
    if (root(axis).obstacle == nullptr) {
      root(axis).obstacle = obstacle;
    }
  }

  void unite(int a, int b) {
    Axis& kept = root(a);
    Axis& joined = root(b);
    if (&kept == &joined) {
      return;
    }
    joined.parent = kept.parent;
    forbid(a, (kept.members & joined.members) != 0 ? "it is read along two different axes"
                                                   : joined.obstacle);
    kept.members |= joined.members;
  }

  void tie_to_producers(int consumer) {
    for (const Expr& load : stage(consumer).body.exprs) {
      for (int producer = 0; producer < consumer && load.kind == Expr::Kind::Load; ++producer) {
        if (stage(producer).value != load.value) {
          continue;
        }
        consumed_ |= 1U << producer;
        // A scatter's axes are not its value's, and writes_safely rules on those who read it.
        const bool scatters = stage(producer).is<Scatter>();
        for (int axis = 0; axis < std::ssize(load.index) && !scatters; ++axis) {
          const int produced = first_axis_[producer] + axis;
          if (load.terms != 1 && axis == flow_.pipeline.value(load.value).layout->order().back()) {
            forbid(produced, "a consumer reads it in words");
          } else if (const std::optional<Span> read = as_axis_with_halo(
                         stage(consumer), load.index[axis], is_flexible_ ? kMostScale : 1)) {
            ties_.push_back({first_axis_[consumer] + read->tile_axis, produced, *read});
            unite(ties_.back().consumer, produced);
          } else {
            forbid(produced, "a consumer reads outside its own tile");
          }
        }
      }
    }
  }

  /// Stages that walk the same memory in step can share its tiles. This never forbids a class.
  void tie_to_siblings(int member) {
    for (const Dependency& read : flow_.dependencies[cluster_.members[member].stage]) {
      for (int other = 0; other < member; ++other) {
        for (const Dependency& same : flow_.dependencies[cluster_.members[other].stage]) {
          if (same.reads() && flow_.storage[same.value] == flow_.storage[read.value]) {
            tie_equal_steps(member, read, other, same);
          }
        }
      }
    }
  }

  void tie_equal_steps(int member, const Dependency& read, int other, const Dependency& same) {
    for (const Dependency::Axis& step : read.axes) {
      for (const Dependency::Axis& twin : same.axes) {
        const int a = first_axis_[member] + step.id;
        const int b = first_axis_[other] + twin.id;
        if (step.stride == twin.stride && step.extent == twin.extent &&
            step.stride != Dependency::kIrregular && (root(a).members & root(b).members) == 0) {
          unite(a, b);
        }
      }
    }
  }

  /// Consumers come later than their producers, so a backward walk finds each halo complete.
  void propagate_halos() {
    for (int member = 0; member < size(); ++member) {
      for (int axis = 0; axis < stage(member).rank(); ++axis) {
        if (cluster_.members[member].home == Home::Slot || has(stage(member).reduced(), axis)) {
          axes_[first_axis_[member] + axis].halo = Span{};
        }
      }
    }
    for (const auto& [consumer, producer, read] : std::views::reverse(ties_)) {
      const Span asked = axes_[consumer].halo.value_or(Span{});
      const Span needed{.low = asked.low * read.scale + read.low,
                        .high = asked.high * read.scale + read.high,
                        .scale = asked.scale * read.scale};
      const Span known = axes_[producer].halo.value_or(needed);
      if (known.scale != needed.scale || needed.scale > kMostScale) {
        forbid(producer, "it is read with different strides");
        continue;
      }
      axes_[producer].halo = Span{.low = std::min(known.low, needed.low),
                                  .high = std::max(known.high, needed.high),
                                  .scale = known.scale};
    }
  }

  /// The class of one of a stage's axes.
  Axis& root_of(int id, int axis) {
    const auto member = std::ranges::find(cluster_.members, id, &Member::stage);
    return root(first_axis_[member - cluster_.members.begin()] + axis);
  }

  /// The members that lack the class, and that none with it needs, run after its last tile.
  void find_phases(const Axis& along) {
    for (int member = size() - 1; member >= 0; --member) {
      bool walks = (along.members >> member & 1U) != 0;
      for (int later = member + 1; later < size(); ++later) {
        walks |=
            cluster_.members[later].phase != Phase::Last && stage(later).needs(stage(member).value);
      }
      cluster_.members[member].phase = walks ? Phase::EachTile : Phase::Last;
    }
  }

  /// A member that runs in each tile must be in step with the maximum. It may write a slot again
  /// and again, but not one that could be the memory of an input.
  bool can_walk(int member, const OnlineSoftmax& softmax, const Axis& along, const Dim& extent) {
    const Member& walker = cluster_.members[member];
    const bool is_running =
        walker.stage == softmax.maximum ||
        std::ranges::count(softmax.sums, walker.stage, &OnlineSoftmax::Sum::stage) != 0;
    const bool is_of_rows =
        (along.members >> member & 1U) == 0 &&
        std::ranges::none_of(flow_.dependencies[walker.stage], [&](const Dependency& access) {
          return flow_.pipeline.value(access.value).input() != kAbsent;
        });
    const int value = stage(member).value;
    bool can = std::ranges::count(softmax.waiting, walker.stage) == 0 &&
               flow_.storage[value] == value &&
               (is_running || is_of_rows || walker.home == Home::Tile);
    for (int axis = 0; axis < stage(member).rank(); ++axis) {
      const int id = first_axis_[member] + axis;
      can &= !axes_[id].halo.value_or(Span{}).has_halo() &&
             (&root(id) != &along || (stage(member).extents[axis] == extent &&
                                      (is_running || has(stage(member).independent_axes(), axis))));
    }
    return can;
  }

  /// Marks the class of the online softmax's rows, if it can be cut.
  bool admit(const OnlineSoftmax& softmax) {
    const Stage& maximum = flow_.pipeline.stage(softmax.maximum);
    Axis& along = root_of(softmax.maximum, maximum.rank() - 1);
    bool can = along.obstacle == nullptr && std::ranges::all_of(softmax.walking, [&](auto& each) {
                 return &root_of(each.first, each.second) == &along;
               });
    find_phases(along);
    for (int member = 0; member < size(); ++member) {
      can &= cluster_.members[member].phase == Phase::Last ||
             can_walk(member, softmax, along, maximum.extents.back());
    }
    along.reduces = along.is_online = can;
    along.extent = can ? maximum.extents.back() : Dim(0);
    return can;
  }

  void judge_axes(int member) {
    const Stage& judged = stage(member);
    const bool in_slot = cluster_.members[member].home == Home::Slot;
    const bool can_accumulate = !(judged.is<Reduce>() && judged.as<Reduce>().combines_partials) &&
                                (consumed_ >> member & 1U) == 0;
    for (int axis = 0; axis < judged.rank(); ++axis) {
      const int id = first_axis_[member] + axis;
      if (root(id).is_online) {
        continue;
      }
      if (has(judged.loops.unrolled | judged.block_axes(), axis)) {
        forbid(id, "it lies within a block of a product");
      } else if (has(judged.reduced(), axis) && can_accumulate) {
        root(id).reduces = true;
      } else if (!has(judged.independent_axes(), axis)) {
        forbid(id, has(judged.reduced(), axis) ? "a consumer needs the whole of a reduction over it"
                                               : "its positions depend on each other");
      }
      // A contraction's vectors start at multiples of their length.
      const bool is_aligned =
          judged.is<Contract>() && (!is_flexible_ || has(judged.columns(), axis));
      if (axes_[id].halo.value_or(Span{}).has_halo() && (in_slot || is_aligned)) {
        forbid(id, "a consumer reads outside its own tile");
      }
      if (in_slot && root(id).extent == 0) {
        root(id).extent = judged.extents[axis];
      } else if (in_slot && root(id).extent != judged.extents[axis]) {
        forbid(id, "the results differ in length along it");
      }
    }
    for (int id = 0; in_slot && id < std::ssize(axes_); ++id) {
      if ((root(id).members >> member & 1U) == 0 && !root(id).is_online) {
        forbid(id, "one of the results does not vary along it");
      }
    }
  }

  /// The last member's loops give the order, so that tasks walk its memory from start to end.
  void collect() {
    const auto add = [&](Axis& found) {
      if (found.obstacle != nullptr) {
        cluster_.obstacle = cluster_.obstacle.empty() ? found.obstacle : cluster_.obstacle;
      } else if (found.tile_axis == kAbsent) {
        found.tile_axis = static_cast<int>(cluster_.axes.size());
        cluster_.axes.push_back(
            {found.extent, found.extent, found.extent, 1, found.reduces, found.is_online});
      }
    };
    for (const int axis : stage(size() - 1).loops.order) {
      add(root(first_axis_.back() + axis));
    }
    if (const auto along = std::ranges::find_if(axes_, &Axis::is_online); along != axes_.end()) {
      add(*along);
    }
    for (int member = 0; member < size(); ++member) {
      for (int axis = 0; axis < stage(member).rank(); ++axis) {
        Span span = axes_[first_axis_[member] + axis].halo.value_or(Span{});
        span.tile_axis = root(first_axis_[member] + axis).tile_axis;
        cluster_.members[member].spans.push_back(span.tile_axis == kAbsent ? Span{} : span);
        if (span.tile_axis != kAbsent && has(stage(member).reduced(), axis)) {
          cluster_.axes[span.tile_axis].summed_bytes +=
              flow_.pipeline.value(stage(member).value).bytes();
        }
      }
    }
  }

  bool writes_safely(const Member& writer) const {
    const Stage& writing = flow_.pipeline.stage(writer.stage);
    const int storage = flow_.storage[writing.value];
    if (!writing.is<Scatter>()) {
      return storage == writing.value || can_overwrite(flow_, cluster_, writer, storage);
    }
    return std::ranges::none_of(cluster_.members, [&](const Member& other) {
      return &other != &writer &&
             std::ranges::any_of(flow_.dependencies[other.stage], [&](const Dependency& access) {
               return flow_.storage[access.value] == storage;
             });
    });
  }

  const Dataflow& flow_;
  const bool is_flexible_;
  Cluster cluster_;
  std::vector<Axis> axes_;
  std::vector<int> first_axis_;
  std::vector<Tie> ties_;
  /// The members whose values other members read.
  uint32_t consumed_ = 0;
};

}  // namespace

Cluster find_tile_axes(const Dataflow& flow, std::span<const int> stages, const Target& target) {
  return AxisClasses(flow, stages, target).find();
}

bool can_overwrite(const Dataflow& flow, const Cluster& cluster, const Member& writer,
                   int storage) {
  const Dependency& write = flow.write_of(writer.stage);
  for (const Member& reader : cluster.members) {
    const auto in_step = [&](const Dependency::Axis& a, const Dependency::Axis& b) {
      return a.stride == b.stride && a.extent == b.extent && !reader.spans[a.id].has_halo() &&
             reader.spans[a.id].tile_axis == writer.spans[b.id].tile_axis &&
             (&reader != &writer || a.id == b.id);
    };
    for (const Dependency& read : flow.dependencies[reader.stage]) {
      if (read.reads() && flow.storage[read.value] == storage &&
          (&reader > &writer || read.kind != Dependency::Kind::Indexed ||
           read.offset != write.offset || !std::ranges::equal(read.axes, write.axes, in_step))) {
        return false;
      }
    }
  }
  return true;
}

}  // namespace frit::schedule
