// Contractions. An operand that cannot be read in place is an ordinary map into a packed panel, so
// whatever it is computed from (a transpose, a window, a prologue) fuses.
//
//   for each block of K:      pack the left operand, or each block of its rows
//     for each few columns:   pack the right operand
//       for each few rows:    multiply in registers, and fetch a share of the next columns

#include <algorithm>
#include <bit>
#include <ranges>

#include "codegen/cpu/micro_kernel.h"
#include "codegen/cpu/prefetch.h"
#include "codegen/cpu/stages.h"
#include "codegen/kernel/walker.h"
#include "schedule/cpu/blocking.h"
#include "schedule/cpu/contraction.h"

namespace frit::codegen::cpu {
namespace {

using schedule::AxisSet;
using schedule::has;
using schedule::cpu::Panel;

class Contraction {
 public:
  explicit Contraction(const Work& work)
      : work_(work),
        frame_(work.frame),
        builder_(frame_.builder()),
        stage_(work.stage),
        registers_(stage_.contract().tile),
        tile_(work.region),
        block_(work.region),
        dtype_(work.dtype()),
        blocks_(schedule::cpu::block_contraction(stage_, dtype_,
                                                 work.cluster.tile_shape(work.member, stage_))),
        work_offset_(work.member.work_offset),
        result_(frame_.scratch_buffer(work.member.tile_offset)) {}

  void emit() {
    const int row_axis = std::countr_zero(stage_.rows());
    const AxisSet cut_rows = stage_.rows() == 0 || blocks_.lengths[row_axis] == tile_[row_axis].most
                                 ? 0
                                 : schedule::bit(row_axis);
    const Dim right_offset = work_offset_ + blocks_.left.elements * size_of(dtype_);
    walk(stage_.batch(), std::vector<Dim>(tile_.size(), 1), [&](Value /*is_first*/) {
      walk(stage_.reduced(), blocks_.lengths, [&](Value is_first) {
        walk(cut_rows, blocks_.lengths, [&](Value /*is_first*/) {
          const TileOperand left = operand_of(0, blocks_.left, work_offset_);
          walk(stage_.columns(), blocks_.lengths, [&](Value /*is_first*/) {
            multiply(left, operand_of(1, blocks_.right, right_offset), is_first);
          });
        });
      });
    });
  }

 private:
  /// Narrows `block_` to each block of the axes in turn.
  void walk(AxisSet axes, std::span<const Dim> lengths, const std::function<void(Value)>& body) {
    std::vector<Loop> loops;
    Shape steps;
    for (const int axis : stage_.loops.order) {
      if (has(axes, axis)) {
        loops.push_back({axis, tile_[axis]});
        steps.push_back(lengths[axis]);
      }
    }
    walk_blocks(loops, steps, builder_, [&](LoopList cut, Value is_first) {
      for (const auto& [axis, interval] : cut) {
        block_[axis] = interval;
      }
      body(is_first);
    });
    for (const auto& [axis, interval] : loops) {
      block_[axis] = interval;
    }
  }

  TileOperand operand_of(int side, const Panel& panel, const Dim& byte_offset) {
    const bool is_in_place = stage_.contract().reads_in_place[side];
    if (is_in_place && (side == 0 || !stage_.contract().decodes_into_panel)) {
      return {frame_, stage_, side};
    }
    TileOperand packed(stage_, side, locate_panel(stage_, block_, panel, byte_offset));
    if (is_in_place) {
      const RegisterTiles decoder(frame_, stage_, block_, packed, {frame_, stage_, side});
      walk_columns([&](Value column, int vectors) { decoder.decode(column, vectors); });
      return packed;
    }
    if (side == 1) {
      clear_last_vectors(frame_.scratch_buffer(byte_offset));
    }
    pack(side, panel, byte_offset);
    return packed;
  }

  Location locate_panel(const LoopNest& nest, const Region& region, const Panel& panel,
                        const Dim& byte_offset) {
    return frame_.locate_in_scratch(byte_offset,
                                    schedule::Layout::strided(nest.extents, panel.strides), region,
                                    nest.positions());
  }

  /// What their spare lanes hold never reaches a result, but stale denormals would be slow.
  void clear_last_vectors(int buffer) {
    const int lanes = registers_.lanes;
    const Value columns = flat_length(block_, stage_.columns());
    if (block_[std::bit_width(stage_.columns()) - 1].granule % lanes != 0) {
      builder_.when(columns % lanes > 0, [&] {
        builder_.loop(columns / lanes * lanes, builder_.index(blocks_.right.elements),
                      blocks_.right.pitch, [&](Value offset) {
                        builder_.store(buffer, offset, builder_.constant(0, dtype_, lanes));
                      });
      });
    }
  }

  void pack(int side, const Panel& panel, const Dim& byte_offset) {
    const auto& [operand, joined] = work_.packing(side);
    const int inner = stage_.rank() - 1;
    Region region = block_;
    for (int axis = inner - 1; has(joined, axis); --axis) {
      region[inner] = joined_with(region[axis], region[inner].most);
      region[axis] = {builder_.index(0), builder_.index(1)};
    }
    emit_copy(frame_, operand, region, locate_panel(operand, region, panel, byte_offset));
  }

  /// Where the next block starts: at the next columns, or the next block of K, or else in the next
  /// tile.
  std::vector<Value> next_block() {
    std::vector<Value> at;
    std::ranges::transform(block_, std::back_inserter(at), &Interval::begin);
    Value carries = builder_.constant(true, DType::Bool);
    for (const AxisSet axes : {stage_.columns(), stage_.reduced()}) {
      for (const int axis : std::views::reverse(stage_.loops.order)) {
        if (has(axes, axis) && block_[axis].most != tile_[axis].most) {
          const Value next = at[axis] + block_[axis].most;
          const Value wraps = next >= tile_[axis].begin + tile_[axis].length;
          at[axis] = select(carries, select(wraps, tile_[axis].begin, next), at[axis]);
          carries = carries & wraps;
        }
      }
    }
    for (int axis = stage_.rank() - 1; axis >= 0; --axis) {
      if (has(stage_.columns(), axis) && !tile_[axis].is_whole) {
        at[axis] = select(carries, at[axis] + tile_[axis].most, at[axis]);
        break;
      }
    }
    return at;
  }

  void multiply(const TileOperand& left, TileOperand right, Value is_first) {
    Value origin = builder_.index(0);
    int64_t tiles = 1;
    for (int axis = 0; axis < std::countr_zero(stage_.reduced()); ++axis) {
      if (block_[axis].begin.id != tile_[axis].begin.id) {
        origin = origin + (block_[axis].begin - tile_[axis].begin) * blocks_.result.strides[axis];
      }
      tiles *= size_hint(block_[axis].most);
    }
    tiles = std::max<int64_t>(tiles / (registers_.rows * registers_.columns()), 1);
    // One tile of rows asks for the next block as it reads this one. Several share that work.
    const bool streams = stage_.points(stage_.rows()) <= registers_.rows &&
                         std::ranges::any_of(right.locations, &Location::is_packed);
    right.next_block = streams ? next_block() : std::vector<Value>();
    const RegisterTiles micro_kernel(frame_, stage_, block_, left, std::move(right));
    const PanelPrefetch next_panel(frame_, stage_, block_, next_block(),
                                   tiles * micro_kernel.prefetches());
    RegisterTiles::Prefetcher prefetch;
    if (next_panel && !streams) {
      prefetch = [&] { next_panel.fetch(); };
    }
    walk_columns([&](Value column, int vectors) {
      builder_.loop(builder_.index(0), flat_length(block_, stage_.rows()), registers_.rows,
                    [&](Value row) {
                      add_to_result(micro_kernel.sums(row, column, vectors, prefetch), vectors,
                                    origin + row * blocks_.result.pitch + column, is_first);
                    });
    });
  }

  /// Gives `body` the first column and the vectors of each register tile, in a scope that the loads
  /// of a panel cannot leave.
  void walk_columns(const std::function<void(Value column, int vectors)>& body) {
    const Value columns = flat_length(block_, stage_.columns());
    const int64_t width = registers_.columns();
    const int lanes = registers_.lanes;
    const std::optional<int64_t> rest = known_rest(columns);
    const bool is_narrow = rest && schedule::round_up(*rest, lanes) < width;
    const Value wide = (columns + (lanes - 1)) / width * width;
    const auto walk = [&](Value begin, Value end, int vectors) {
      builder_.loop(begin, end, vectors * lanes,
                    [&](Value column) { builder_.scope([&] { body(column, vectors); }); });
    };
    if (!is_narrow || !provably_at_most(most_columns(), *rest)) {
      walk(builder_.index(0), wide, registers_.vectors);
    }
    if (!rest || (is_narrow && *rest != 0)) {
      walk(wide, columns, static_cast<int>(rest ? schedule::ceil_divide(*rest, lanes) : 1));
    }
  }

  Dim most_columns() const {
    Dim most = 1;
    for (int axis = 0; axis < stage_.rank(); ++axis) {
      most *= has(stage_.columns(), axis) ? block_[axis].most : Dim(1);
    }
    return most;
  }

  /// The columns that a block leaves past its whole register tiles, if any does and that is known.
  std::optional<int64_t> known_rest(Value columns) const {
    const int64_t width = registers_.columns();
    const int axis = std::bit_width(stage_.columns()) - 1;
    const Interval& tile = tile_[axis];
    if (const std::optional<Scalar> known = columns.constant()) {
      return known->to<int64_t>() % width;
    }
    if (block_[axis].granule % width == 0 && graph::known_divisor(block_[axis].most) % width == 0) {
      return 0;
    }
    // Only the last block of the last tile can be short.
    const bool ends_with_axis = !tile.has_halo && !tile.is_limited &&
                                (tile.is_whole || graph::known_divisor(tile.most) % width == 0);
    return std::has_single_bit(stage_.columns()) && ends_with_axis &&
                   stage_.extents[axis].is_constant()
               ? std::optional(stage_.extents[axis].value() % width)
               : std::nullopt;
  }

  /// Earlier blocks are added last, so each block's rounding errors start afresh.
  void add_to_result(const std::vector<Value>& sums, int vectors, Value first, Value is_first) {
    const auto place = [&](int sum) {
      return first + (sum / vectors * blocks_.result.pitch + sum % vectors * registers_.lanes);
    };
    builder_.when(~is_first, [&] {
      for (int sum = 0; sum < std::ssize(sums); ++sum) {
        builder_.assign(sums[sum],
                        builder_.read(sums[sum]) +
                            builder_.load(result_, {dtype_, registers_.lanes}, place(sum)));
      }
    });
    for (int sum = 0; sum < std::ssize(sums); ++sum) {
      builder_.store(result_, place(sum), builder_.read(sums[sum]));
    }
  }

  const Work& work_;
  Frame& frame_;
  Builder& builder_;
  const Stage& stage_;
  const schedule::RegisterTile& registers_;
  const Region& tile_;
  /// The part of the tile that is being worked on.
  Region block_;
  const DType dtype_;
  const schedule::cpu::ContractBlocks blocks_;
  const Dim work_offset_;
  const int result_;
};

}  // namespace

void emit_contract(const Work& work) { Contraction(work).emit(); }

}  // namespace frit::codegen::cpu
