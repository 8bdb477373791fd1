#include "schedule/attention/skipping.h"

#include <algorithm>
#include <bit>
#include <ranges>

#include "schedule/backend.h"

namespace frit::schedule {
namespace {

/// Along so short an axis there is little to skip, and constant bounds are worth more.
constexpr int64_t kShortestAxis = 2 * Limit::kGranule;

bool can_end_early(const Cluster& cluster, const Member& member, int axis) {
  const int tile_axis = member.spans[axis].tile_axis;
  return tile_axis == kAbsent || !cluster.axes[tile_axis].is_cut() ||
         cluster.axes[tile_axis].is_online;
}

/// A reader's limit, in the axes of the member whose tile it loads.
std::optional<Limit> as_producers(const Limit& limit, const Stage& reader, const Member& reading,
                                  const Expr& load, const Stage& producer,
                                  const Member& producing) {
  const auto producers_axis = [&](int axis) {
    const auto found = std::ranges::find(load.index, reader.position(axis));
    const auto own = static_cast<int>(found - load.index.begin());
    const bool is_same = found != load.index.end() &&
                         producer.extents[own] == reader.extents[axis] &&
                         producing.spans[own].tile_axis == reading.spans[axis].tile_axis &&
                         !producing.spans[own].has_halo() && !reading.spans[axis].has_halo();
    return is_same ? own : kAbsent;
  };
  Limit own{producers_axis(limit.axis)};
  bool is_mapped = own.axis != kAbsent;
  own.last = limit.last.substitute([&](const Atom& atom) {
    const int axis = producers_axis(atom.variable);
    is_mapped &= axis != kAbsent;
    return axis == kAbsent ? Index() : producer.position(axis);
  });
  return is_mapped ? std::optional(own) : std::nullopt;
}

/// A tile ends where all the loads of it do.
void limit_tile(const Pipeline& pipeline, const Cluster& cluster, Member& member) {
  const Stage& producer = pipeline.stage(member.stage);
  std::optional<Limit> shared;
  for (const Member& reading : cluster.members) {
    const Stage& reader = pipeline.stage(reading.stage);
    for (const Expr& load : reader.body.exprs) {
      if (!load.loads(producer.value)) {
        continue;
      }
      const std::optional<Limit> own =
          reading.limit ? as_producers(*reading.limit, reader, reading, load, producer, member)
                        : std::nullopt;
      if (!own || !has(producer.independent_axes(), own->axis) || (shared && shared != own)) {
        return;
      }
      shared = own;
    }
  }
  member.limit = shared;
}

class Skipper {
 public:
  Skipper(const Pipeline& pipeline, Cluster& cluster, const MaskedResults& masked,
          std::span<const OnlineSoftmax> softmaxes, std::vector<LoopNest>& tests)
      : pipeline_(pipeline),
        cluster_(cluster),
        masked_(masked),
        softmaxes_(softmaxes),
        tests_(tests) {}

  void limit_reduction(Member& member) {
    const Stage& stage = pipeline_.stage(member.stage);
    // A packed K axis leaves no gaps only if the outermost reduced axis is the one to end early.
    const int axis = std::countr_zero(stage.reduced());
    if (stage.reduced() == 0 || !can_end_early(cluster_, member, axis) ||
        provably_at_most(stage.extents[axis], kShortestAxis)) {
      return;
    }
    for (const Masked& each : identities_of(member.stage)) {
      if ((each.condition.axes() & stage.reduced()) == bit(axis) &&
          each.condition.stride(axis) == Dim(-1) && can_assume(each)) {
        member.limit = {axis, each.condition + stage.position(axis)};
      }
    }
  }

  /// In an online softmax, the terms of each sum vanish with those of the maximum.
  void find_empty_tiles() {
    if (std::ranges::any_of(cluster_.members, [&](const Member& member) {
          return !pipeline_.stage(member.stage).checks.empty();
        })) {
      return;
    }
    for (Member& member : cluster_.members) {
      if (cluster_.softmax && cluster_.is_online()
              ? member.stage != cluster_.softmax->maximum
              : !pipeline_.stage(member.stage).is<Contract>()) {
        continue;
      }
      for (const Masked& each : identities_of(member.stage)) {
        if (can_assume(each)) {
          member.adds_if.push_back(each.condition);
        }
      }
    }
  }

 private:
  bool can_assume(const Masked& masked) {
    return add_tests(pipeline_, cluster_, masked.assumptions, tests_);
  }

  /// The masks under which a reduction's terms change nothing.
  std::vector<Masked> identities_of(int id) const {
    const Stage& stage = pipeline_.stage(id);
    const DType dtype = pipeline_.value(stage.value).dtype;
    const bool multiplies = stage.results.size() == 2;
    const auto identity =
        multiplies
            ? 0.0
            : graph::from_bits(graph::identity_of(stage.combiner(), dtype), dtype).to<double>();
    std::vector<Masked> found;
    const bool may_skip = is_floating(dtype) && stage.has_plain_terms();
    for (size_t side = 0; side < stage.results.size() && may_skip; ++side) {
      for (Masked each : masked_[id][side]) {
        std::erase_if(each.assumptions, [&](auto& of) { return spoils_its_row(id, of); });
        if (multiplies) {
          each.assumptions.push_back(moderate(id, stage.results[1 - side], false));
        }
        if (each.fill.to<double>() == identity) {
          found.push_back(std::move(each));
        }
      }
    }
    return found;
  }

  /// Where a softmax's maximum or denominator would make a masked weight NaN, it makes all of the
  /// row's NaN.
  bool spoils_its_row(int sum, const Assumption& of) const {
    const std::vector<int> read = pipeline_.stage(of.stage).alone(of.step).loaded_values();
    return !read.empty() && std::ranges::any_of(softmaxes_, [&](const OnlineSoftmax& softmax) {
      return std::ranges::count(softmax.sums, sum, &OnlineSoftmax::Sum::stage) != 0 &&
             std::ranges::all_of(
                 read, [&](int value) { return std::ranges::count(softmax.of_rows, value) != 0; });
    });
  }

  const Pipeline& pipeline_;
  Cluster& cluster_;
  const MaskedResults& masked_;
  std::span<const OnlineSoftmax> softmaxes_;
  std::vector<LoopNest>& tests_;
};

}  // namespace

void skip_masked(const Pipeline& pipeline, Cluster& cluster, const MaskedResults& masked,
                 std::span<const OnlineSoftmax> softmaxes, const Target& target,
                 std::vector<LoopNest>& tests) {
  Skipper skipper(pipeline, cluster, masked, softmaxes, tests);
  if (cluster.is_sequential) {
    skipper.find_empty_tiles();
  }
  if (!backend_of(target).has_flexible_tiles) {
    return;
  }
  bool has_limits = false;
  for (Member& member : std::views::reverse(cluster.members)) {
    skipper.limit_reduction(member);
    if (has_limits && !member.limit && member.home == Home::Tile) {
      limit_tile(pipeline, cluster, member);
    }
    has_limits |= member.limit.has_value();
  }
}

}  // namespace frit::schedule
