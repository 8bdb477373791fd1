#include "codegen/kernel/tiles.h"

#include <algorithm>
#include <numeric>

#include "codegen/emitter.h"
#include "codegen/kernel/walker.h"
#include "graph/symbolic/symbolic.h"

namespace frit::codegen {
namespace {

using schedule::Cluster;
using schedule::Home;
using schedule::Member;
using schedule::Phase;
using schedule::Section;

Interval whole_axis(Builder& builder, const Dim& extent) {
  return {builder.index(0), builder.index(extent), extent, graph::known_divisor(extent), true};
}

/// Whether some member's `test` is true.
Value any_member(Frame& frame, const Cluster& cluster, int Stage::* test) {
  Builder& builder = frame.builder();
  Value any = builder.constant(false, DType::Bool);
  for (const Member& member : cluster.members) {
    if (const int value = frame.pipeline().stage(member.stage).*test; value != kAbsent) {
      const Location at = frame.locate(value, {});
      any = any | builder.load_invariant(at.buffer, {DType::Bool}, at.offset);
    }
  }
  return any;
}

class Tiles {
 public:
  Tiles(Frame& frame, const Cluster& cluster)
      : frame_(frame),
        builder_(frame.builder()),
        emitter_(frame.emitter()),
        cluster_(cluster),
        is_careful_(any_member(frame, cluster, &Stage::careful_if)),
        tile_(cluster.axes.size()) {}

  void emit_task(Value task) {
    for (auto n = std::ssize(cluster_.axes) - 1; n >= 0; --n) {
      const schedule::TileAxis& axis = cluster_.axes[n];
      const Dim chunks = schedule::ceil_divide(axis.extent, axis.chunk);
      const Value chunk = n == 0 ? task : task % chunks;
      tile_[n] = block_of(whole_axis(builder_, axis.extent), chunk * axis.chunk, axis.chunk);
      chunk_ = n == cluster_.accumulated_axis() ? chunk : chunk_;
      task = task / chunks;
    }
    std::vector<Loop> chunks;
    Shape sizes;
    for (int n = 0; n < std::ssize(cluster_.axes); ++n) {
      if (is_walked(n)) {
        chunks.push_back({n, tile_[n]});
        sizes.push_back(cluster_.axes[n].size);
      }
    }
    chunk_of_task_ = tile_;
    for (const auto& [place, fill] : cluster_.loops.starts) {
      const Member& member = cluster_.members[place];
      frame_.add_tile(frame_.pipeline().stage(member.stage).value, member, region_of(member));
      start_carried(member, fill);
    }
    const auto emit_tile = [&] { emit_sections(false); };
    const auto walk = [&] {
      walk_blocks(chunks, sizes, builder_, [&](LoopList tiles, Value /*is_first*/) {
        for (const auto& [axis, interval] : tiles) {
          tile_[axis] = interval;
        }
        if (cluster_.is_sequential) {
          const Value adds = cluster_.is_online() ? adds_to_softmax() : has_effect();
          builder_.when(adds | is_careful_, emit_tile);
        } else {
          emit_tile();
        }
      });
    };
    if (cluster_.is_online() && !is_careful_.constant()) {
      builder_.loop(builder_.index(0), select(is_careful_, builder_.index(2), 1), 1, [&](Value n) {
        builder_.when(n > 0, [&] {
          for (const auto& [place, fill] : cluster_.loops.restarts) {
            start_carried(cluster_.members[place], fill);
          }
        });
        walk();
      });
    } else {
      walk();
    }
    emit_sections(true);
  }

 private:
  /// Whether a task has several tiles along one of the cluster's axes.
  bool is_walked(int axis) const {
    return axis != kAbsent && cluster_.axes[axis].reduces && cluster_.axes[axis].is_cut();
  }

  /// Whether the member's destination holds nothing yet that this tile must add to.
  Value starts(const Member& member, const Stage& stage) {
    Value is_first = builder_.constant(true, DType::Bool);
    for (int axis = 0; axis < stage.rank(); ++axis) {
      const int along = member.spans[axis].tile_axis;
      if (member.home != Home::Tile && schedule::has(stage.reduced(), axis) && is_walked(along)) {
        is_first = is_first & equal(tile_[along].begin, chunk_of_task_[along].begin);
      }
    }
    return is_first;
  }

  /// A halo stops at the ends of the axis, and may even leave nothing.
  Interval interval_of(const schedule::Span& span, const Dim& extent, const Dim& most,
                       Value& is_inhabited) {
    if (span.tile_axis == kAbsent || !cluster_.axes[span.tile_axis].is_cut()) {
      return whole_axis(builder_, extent);
    }
    const Interval& tile = tile_[span.tile_axis];
    if (!span.has_halo() && extent == cluster_.axes[span.tile_axis].extent) {
      return {tile.begin, tile.length, most, tile.granule, tile.is_whole && most == extent};
    }
    const Value first = tile.begin * span.scale + span.low;
    const Value begin = max(first, 0);
    const Value length = min(first + span.length_for(tile.length), extent) - begin;
    is_inhabited = is_inhabited & (length > 0);
    return {.begin = begin, .length = length, .most = most, .has_halo = true};
  }

  Region region_of(const Member& member, Value& is_inhabited) {
    const Stage& stage = frame_.pipeline().stage(member.stage);
    const Shape lengths = cluster_.tile_shape(member, stage);
    Region region;
    for (int axis = 0; axis < stage.rank(); ++axis) {
      region.push_back(
          interval_of(member.spans[axis], stage.extents[axis], lengths[axis], is_inhabited));
    }
    if (member.limit) {
      apply_limit(*member.limit, stage, region);
    }
    return region;
  }

  Region region_of(const Member& member) {
    Value is_inhabited = builder_.constant(true, DType::Bool);
    return region_of(member, is_inhabited);
  }

  /// Of an index that moves evenly.
  Value greatest(const Index& index, const Stage& stage, const Region& region) {
    std::vector<Value> corner;
    for (int axis = 0; axis < stage.rank(); ++axis) {
      const bool rises = !graph::provably_at_most(*index.stride(axis), 0);
      corner.push_back(rises ? region[axis].begin + region[axis].length - 1 : region[axis].begin);
    }
    return Point(builder_, stage, corner).value_of(index, false);
  }

  /// Whether the masks leave the member anything to add in this tile.
  Value may_add(const Member& member) {
    Value may = builder_.constant(true, DType::Bool);
    for (const Index& condition : member.adds_if) {
      may = may &
            (greatest(condition, frame_.pipeline().stage(member.stage), region_of(member)) >= 0);
    }
    return may;
  }

  /// Whether the tile changes a result.
  Value has_effect() {
    Value any = builder_.constant(false, DType::Bool);
    for (const Member& member : cluster_.members) {
      if (member.home != Home::Tile) {
        any = any | starts(member, frame_.pipeline().stage(member.stage)) | may_add(member);
      }
    }
    return any;
  }

  /// The first tile always runs, so that a row that is all masked gives what it would have.
  Value adds_to_softmax() {
    const auto along = std::ranges::find_if(cluster_.axes, &schedule::TileAxis::is_online);
    Value adds = builder_.constant(true, DType::Bool);
    for (const Member& member : cluster_.members) {
      adds = adds & may_add(member);
    }
    return adds | equal(tile_[along - cluster_.axes.begin()].begin, builder_.index(0));
  }

  void start_carried(const Member& member, const LoopNest& fill) {
    const Stage stage{fill, frame_.pipeline().stage(member.stage).value};
    const Region region = region_of(member);
    const Location tile = frame_.locate(stage.value, fill.positions());
    if (emitter_.keeps_tiles_in_registers()) {
      emitter_.emit_kind[stage.kind.index()](
          {frame_, cluster_, {}, member, stage, region, tile, {}});
      emitter_.end_section(builder_);
    } else {
      emitter_.emit_copy(frame_, fill, region, tile, {});
    }
  }

  /// Some positions always remain, so that a row that is all masked gives what it would have.
  void apply_limit(const schedule::Limit& limit, const Stage& stage, Region& region) {
    constexpr int64_t kGranule = schedule::Limit::kGranule;
    const Value last = greatest(limit.last, stage, region);
    if (Interval& interval = region[limit.axis]; !last.constant()) {
      const Value needed = (max(last - interval.begin, 0) + kGranule) & -kGranule;
      interval.length = select(is_careful_, interval.length, min(needed, interval.length));
      interval.granule = std::gcd(interval.granule, kGranule);
      interval.is_whole = false;
      interval.is_limited = true;
    }
  }

  void emit_sections(bool after_last_tile) {
    for (const Section& section : cluster_.loops.sections) {
      const auto members = std::span(cluster_.members).subspan(section.first, section.count);
      if ((members[0].phase == Phase::Last) != after_last_tile) {
        continue;
      }
      Value is_inhabited = builder_.constant(true, DType::Bool);
      const Region region = region_of(members.back(), is_inhabited);
      for (const Member& member : members) {
        if (member.tile_offset != kAbsent && member.phase != Phase::Carried) {
          frame_.add_tile(frame_.pipeline().stage(member.stage).value, member, region);
        }
      }
      const auto emit = [&] { emit_section(section, members.back(), region); };
      // A scope would put the section's registers out of reach of those after it.
      if (emitter_.keeps_tiles_in_registers() && is_inhabited.constant()) {
        emit();
      } else {
        builder_.when(is_inhabited, emit);
      }
    }
  }

  void emit_section(const Section& section, const Member& member, const Region& region) {
    for (const LoopNest& nest : section.checks) {
      const Expr& check = nest.body[nest.results[0]];
      emitter_.for_each_point(frame_, nest, region, [&](const Point& point) {
        point.report(check, frame_.check_buffer(check.value));
      });
    }
    const Stage& stage = frame_.pipeline().stage(member.stage);
    const Value is_first = starts(member, stage);
    const Location destination = member.home == Home::Tile
                                     ? frame_.locate(stage.value, stage.destination())
                                     : locate_in_slot(stage, member.home == Home::Accumulator);
    emitter_.emit_kind[stage.kind.index()](
        {frame_, cluster_, section, member, stage, region, destination, is_first});
    emitter_.end_section(builder_);
    if (const auto* loops = std::get_if<schedule::ContractionLoops>(&section.loops);
        loops != nullptr && loops->copy_out) {
      emitter_.emit_copy(frame_, *loops->copy_out, region, destination, is_first);
      frame_.remove_tile(stage.value);
    }
  }

  Location locate_in_slot(const Stage& stage, bool accumulates) {
    std::vector<Index> coordinates = stage.destination();
    if (!accumulates) {
      return frame_.locate_in_slot(stage.value, coordinates);
    }
    coordinates.back() = {};
    Location location = frame_.locate_in_slot(stage.value, coordinates);
    location.offset = chunk_ * frame_.pipeline().value(stage.value).layout->axes.back()[0].stride;
    return location;
  }

  Frame& frame_;
  Builder& builder_;
  const Emitter& emitter_;
  const Cluster& cluster_;
  const Value is_careful_;
  /// For each of the cluster's axes.
  std::vector<Interval> tile_;
  std::vector<Interval> chunk_of_task_;
  /// Of the axis that members accumulate over.
  Value chunk_;
};

}  // namespace

void emit_cluster(Frame& frame, const Cluster& cluster) {
  Builder& builder = frame.builder();
  const auto emit_task = [&](Value task) {
    const Value is_cancelled = any_member(frame, cluster, &Stage::cancelled_if);
    if (is_cancelled.constant()) {
      Tiles(frame, cluster).emit_task(task);
    } else {
      builder.when(~is_cancelled, [&] { Tiles(frame, cluster).emit_task(task); });
    }
  };
  frame.emitter().for_each_task(builder, cluster, emit_task);
}

}  // namespace frit::codegen
