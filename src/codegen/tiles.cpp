#include "codegen/tiles.h"

#include <algorithm>
#include <array>
#include <bit>

#include "codegen/nest.h"
#include "codegen/stages.h"

namespace frit::codegen {
namespace {

using schedule::Cluster;
using schedule::Home;
using schedule::Member;

Interval whole_axis(Builder& builder, int64_t extent) {
  return {builder.index(0), builder.index(extent), extent, extent, true};
}

class Tiles {
 public:
  Tiles(Frame& frame, const Cluster& cluster)
      : frame_(frame), builder_(frame.builder()), cluster_(cluster), tile_(cluster.axes.size()) {}

  void emit_task(Value task) {
    for (auto n = std::ssize(cluster_.axes) - 1; n >= 0; --n) {
      const schedule::TileAxis& axis = cluster_.axes[n];
      const int64_t chunks = schedule::ceil_divide(axis.extent, axis.chunk);
      const Value chunk = n == 0 ? task : task % chunks;
      tile_[n] = block_of(whole_axis(builder_, axis.extent), chunk * axis.chunk, axis.chunk);
      chunk_ = n == cluster_.accumulated_axis() ? chunk : chunk_;
      task = task / chunks;
    }
    const int accumulated = cluster_.accumulated_axis();
    if (accumulated == kAbsent) {
      emit_tile(builder_.constant(true, DType::Bool));
      return;
    }
    const std::array chunk{Loop{accumulated, tile_[accumulated]}};
    walk_blocks(chunk, std::array{cluster_.axes[accumulated].size}, builder_,
                [&](LoopList tile, Value is_first) {
                  tile_[accumulated] = tile[0].interval;
                  emit_tile(is_first);
                });
  }

 private:
  /// A halo stops at the ends of the axis, and may even leave nothing.
  Interval interval_of(const schedule::Span& span, int64_t extent, int64_t most,
                       Value& is_inhabited) {
    if (span.tile_axis == kAbsent || !cluster_.axes[span.tile_axis].is_cut()) {
      return whole_axis(builder_, extent);
    }
    const Interval& tile = tile_[span.tile_axis];
    if (!span.has_halo() && extent == cluster_.axes[span.tile_axis].extent) {
      return tile;
    }
    const Value begin = max(tile.begin + span.low, 0);
    const Value length = min(tile.begin + tile.length + span.high, extent) - begin;
    is_inhabited = is_inhabited & (length > 0);
    return {begin, length, most};
  }

  void emit_tile(Value is_first) {
    std::vector<int64_t> lengths;
    for (const Member& member : cluster_.members) {
      const Stage& stage = frame_.pipeline().stages[member.stage];
      cluster_.tile_lengths(member, stage, lengths);
      Region region;
      Value is_inhabited = builder_.constant(true, DType::Bool);
      for (int axis = 0; axis < stage.rank(); ++axis) {
        region.push_back(
            interval_of(member.spans[axis], stage.extents[axis], lengths[axis], is_inhabited));
      }
      if (member.tile_offset != kAbsent) {
        frame_.add_tile(stage.value, member, region);
      }
      builder_.when(is_inhabited, [&] {
        emit_checks(frame_, stage, region);
        emit_member(member, stage, region, is_first);
      });
    }
  }

  void emit_member(const Member& member, const Stage& stage, const Region& region, Value is_first) {
    const bool accumulates = member.home == Home::Accumulator;
    is_first = accumulates ? is_first : builder_.constant(true, DType::Bool);
    const Location destination = member.home == Home::Tile
                                     ? frame_.locate(stage.value, stage.destination())
                                     : locate_in_slot(stage, accumulates);
    switch (stage.kind) {
      case Stage::Kind::Map:
        return emit_map(frame_, stage, region, destination,
                        {.errands = errands_of(frame_, cluster_, member)});
      case Stage::Kind::Reduce:
        return emit_reduce(frame_, stage, region, destination, is_first);
      case Stage::Kind::Scan:
        return emit_scan(frame_, stage, region, destination);
      case Stage::Kind::Sort:
        return emit_sort(frame_, stage, region, destination,
                         frame_.scratch_buffer(member.work_offset));
      case Stage::Kind::Scatter:
        return emit_scatter(frame_, stage, region, destination);
      case Stage::Kind::Contract:
        emit_contract(frame_, stage, region, member);
        if (member.home != Home::Tile) {
          copy_tile_to_slot(stage, region, destination, is_first);
        }
    }
  }

  Location locate_in_slot(const Stage& stage, bool accumulates) {
    std::vector<Index> coordinates = stage.destination();
    if (!accumulates) {
      return frame_.locate_in_slot(stage.value, coordinates);
    }
    coordinates.back() = {};
    Location location = frame_.locate_in_slot(stage.value, coordinates);
    location.offset =
        chunk_ * frame_.pipeline().values[stage.value].layout->axes.back()[0].stride.value();
    return location;
  }

  void copy_tile_to_slot(const Stage& stage, const Region& region, const Location& destination,
                         Value is_first) {
    const int kept = std::countr_zero(stage.reduced);
    Expr load{.kind = Expr::Kind::Load,
              .dtype = frame_.pipeline().values[stage.value].dtype,
              .value = stage.value,
              .index = stage.destination()};
    // A tile has room for one chunk's partial results.
    std::fill(load.index.begin() + kept, load.index.end(), Index());
    Stage copy{.extents = {stage.extents.begin(), stage.extents.begin() + kept}};
    copy.results = {copy.body.add(std::move(load))};
    emit_copy(frame_, std::move(copy), region, destination, {.is_first = is_first});
    frame_.remove_tile(stage.value);
  }

  Frame& frame_;
  Builder& builder_;
  const Cluster& cluster_;
  /// For each of the cluster's axes.
  std::vector<Interval> tile_;
  /// Of the axis that members accumulate over.
  Value chunk_;
};

}  // namespace

void emit_cluster(Frame& frame, const Cluster& cluster) {
  Builder& builder = frame.builder();
  builder.loop(builder.first_task(), builder.end_task(), 1,
               [&](Value task) { Tiles(frame, cluster).emit_task(task); });
}

}  // namespace frit::codegen
