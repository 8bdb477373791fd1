// Contractions. Each operand is an ordinary map into a packed panel, so whatever it is computed
// from (a transpose, a window, a prologue) fuses. The panels are multiplied one register tile at a
// time.

#include <algorithm>
#include <array>
#include <bit>

#include "codegen/nest.h"
#include "codegen/prefetch.h"
#include "codegen/stages.h"
#include "schedule/blocking.h"

namespace frit::codegen {
namespace {

using schedule::AxisSet;
using schedule::has;
using schedule::Panel;

class Contraction {
 public:
  Contraction(Frame& frame, const Stage& stage, const Region& region,
              const schedule::Member& member)
      : frame_(frame),
        builder_(frame.builder()),
        stage_(stage),
        tile_(region),
        block_(region),
        dtype_(frame.pipeline().values[stage.value].dtype),
        blocks_(block_contraction(stage, dtype_, most_of(region), frame.target())),
        left_offset_(member.work_offset),
        right_offset_(left_offset_ + blocks_.left.elements * size_of(dtype_)),
        left_(frame.scratch_buffer(left_offset_)),
        right_(frame.scratch_buffer(right_offset_)),
        result_(frame.scratch_buffer(member.tile_offset)),
        columns_(span_of(tile_, stage.columns, blocks_.right, 1)) {}

  void emit() {
    std::vector<Loop> batch;
    std::vector<Loop> reduced;
    for (const int axis : stage_.loops.order) {
      if (!has(stage_.rows | stage_.columns, axis)) {
        (has(stage_.reduced, axis) ? reduced : batch).push_back({axis, tile_[axis]});
      }
    }
    clear_padding();
    const std::array rows{
        Loop{std::countr_zero(stage_.rows), tile_[std::countr_zero(stage_.rows)]}};
    walk(batch, std::vector<int64_t>(batch.size(), 1), [&](Value /*is_first*/) {
      walk(reduced, std::span(blocks_.lengths).last(reduced.size()), [&](Value is_first) {
        pack(stage_.results[1], stage_.columns, blocks_.right, right_offset_);
        walk(rows, std::array{blocks_.lengths[rows[0].axis]}, [&](Value /*is_first*/) {
          pack(stage_.results[0], stage_.rows, blocks_.left, left_offset_);
          multiply(is_first);
        });
      });
    });
  }

 private:
  static std::vector<int64_t> most_of(const Region& region) {
    std::vector<int64_t> lengths;
    std::ranges::transform(region, std::back_inserter(lengths), &Interval::most);
    return lengths;
  }

  /// Narrows `block_` to each block of the loops in turn.
  void walk(LoopList loops, std::span<const int64_t> lengths,
            const std::function<void(Value)>& body) {
    walk_blocks(loops, lengths, builder_, [&](LoopList cut, Value is_first) {
      for (const auto& [axis, interval] : cut) {
        block_[axis] = interval;
      }
      body(is_first);
    });
    for (const auto& [axis, interval] : loops) {
      block_[axis] = interval;
    }
  }

  /// How many rows or columns of a panel the region reaches along `axes`, which lie `unit` apart.
  Value span_of(const Region& region, AxisSet axes, const Panel& panel, int64_t unit) {
    Value span = builder_.index(1);
    for (int axis = 0; axis < stage_.rank(); ++axis) {
      if (has(axes, axis)) {
        span = span + (region[axis].length - 1) * (panel.strides[axis] / unit);
      }
    }
    return span;
  }

  /// What the padding holds never reaches a result, but stale denormals would be slow.
  void clear_padding() {
    const int lanes = blocks_.tile.lanes;
    const Value zero = builder_.constant(0, dtype_, lanes);
    if (block_[std::bit_width(stage_.rows) - 1].granule % blocks_.tile.rows != 0) {
      builder_.loop(builder_.index((blocks_.left.rows - blocks_.tile.rows) * blocks_.left.pitch),
                    builder_.index(blocks_.left.elements), lanes,
                    [&](Value offset) { builder_.store(left_, offset, zero); });
    }
    builder_.when(columns_ % lanes > 0, [&] {
      builder_.loop(columns_ / lanes * lanes, builder_.index(blocks_.right.elements),
                    blocks_.right.pitch,
                    [&](Value offset) { builder_.store(right_, offset, zero); });
    });
  }

  void pack(int operand, AxisSet side, const Panel& panel, int64_t byte_offset) {
    std::vector<Index> coordinates(stage_.rank());
    for (int axis = 0; axis < stage_.rank(); ++axis) {
      coordinates[axis] = stage_.position(axis);
    }
    const schedule::Layout layout = schedule::Layout::strided(stage_.extents, panel.strides);
    emit_copy(frame_, stage_.part(operand, side | stage_.reduced), block_,
              frame_.locate_in_scratch(byte_offset, layout, block_, coordinates));
  }

  /// A few rows of the left panel stay in the first cache while the right one streams past.
  void multiply(Value is_first) {
    const Value terms = span_of(block_, stage_.reduced, blocks_.left, 1);
    const Value rows = span_of(block_, stage_.rows, blocks_.left, blocks_.left.pitch);
    Value origin = builder_.index(0);
    for (int axis = 0; axis < std::countr_zero(stage_.reduced); ++axis) {
      if (block_[axis].begin.id != tile_[axis].begin.id) {
        origin = origin + (block_[axis].begin - tile_[axis].begin) * blocks_.result.strides[axis];
      }
    }
    const schedule::RegisterTile& tile = blocks_.tile;
    const int first_reduced = std::countr_zero(stage_.reduced);
    const Lookahead next_left(frame_, stage_.part(stage_.results[0], ~stage_.columns), block_,
                              std::countr_zero(stage_.rows));
    const Lookahead next_right(frame_, stage_.part(stage_.results[1], ~stage_.rows), block_,
                               first_reduced);
    const int64_t across = std::max<int64_t>(blocks_.right.pitch / tile.columns(), 1);
    const Value wide = (columns_ + (tile.lanes - 1)) / tile.columns() * tile.columns();
    builder_.loop(
        builder_.index(0), blocks_.left.rows == tile.rows ? builder_.index(1) : rows, tile.rows,
        [&](Value row) {
          const Value result = origin + row * blocks_.result.pitch;
          builder_.loop(builder_.index(0), wide, tile.columns(), [&](Value column) {
            // Each register tile fetches its share of the blocks that are packed next.
            const Value down =
                (origin / blocks_.result.pitch % blocks_.result.rows + row) / tile.rows;
            next_left.fetch(row / tile.rows * across + column / tile.columns(),
                            blocks_.left.rows / tile.rows * across);
            next_right.fetch(down * across + column / tile.columns(),
                             blocks_.result.rows / tile.rows * across);
            multiply_tile(row, column, result + column, tile.vectors, terms, is_first);
          });
          // Known remainders take one narrower tile.
          const std::optional<Scalar> rest = (columns_ - wide).constant();
          const auto vectors = static_cast<int>(
              rest ? std::max<int64_t>(schedule::ceil_divide(rest->to<int64_t>(), tile.lanes), 1)
                   : 1);
          builder_.loop(wide, columns_, vectors * tile.lanes, [&](Value column) {
            multiply_tile(row, column, result + column, vectors, terms, is_first);
          });
        });
  }

  void multiply_tile(Value row, Value column, Value result, int vectors, Value terms,
                     Value is_first) {
    const int rows = blocks_.tile.rows;
    const int lanes = blocks_.tile.lanes;
    const Type vector{dtype_, lanes};
    const auto place = [&](int sum) {
      return result + (sum / vectors * blocks_.result.pitch + sum % vectors * lanes);
    };
    std::vector<Value> sums(rows * vectors);
    for (Value& sum : sums) {
      sum = builder_.variable(builder_.constant(0, dtype_, lanes));
    }
    builder_.loop(builder_.index(0), terms, 1, [&](Value term) {
      std::vector<Value> right(vectors);
      for (int n = 0; n < vectors; ++n) {
        right[n] = builder_.load(right_, vector, column + term * blocks_.right.pitch + n * lanes);
      }
      for (int m = 0; m < rows; ++m) {
        const Value left = builder_.load(left_, {dtype_},
                                         row * blocks_.left.pitch + term + m * blocks_.left.pitch);
        for (int n = 0; n < vectors; ++n) {
          const Value sum = sums[m * vectors + n];
          builder_.assign(sum, multiply_add(left, right[n], builder_.read(sum)));
        }
      }
    });
    // Earlier blocks are added last, so each block's rounding errors start afresh.
    builder_.when(~is_first, [&] {
      for (int sum = 0; sum < std::ssize(sums); ++sum) {
        builder_.assign(sums[sum],
                        builder_.read(sums[sum]) + builder_.load(result_, vector, place(sum)));
      }
    });
    for (int sum = 0; sum < std::ssize(sums); ++sum) {
      builder_.store(result_, place(sum), builder_.read(sums[sum]));
    }
  }

  Frame& frame_;
  Builder& builder_;
  const Stage& stage_;
  const Region& tile_;
  /// The part of the tile that is packed.
  Region block_;
  const DType dtype_;
  const schedule::ContractBlocks blocks_;
  const int64_t left_offset_;
  const int64_t right_offset_;
  // Buffers.
  const int left_;
  const int right_;
  const int result_;
  /// Of the whole tile.
  const Value columns_;
};

}  // namespace

void emit_contract(Frame& frame, const Stage& stage, const Region& region,
                   const schedule::Member& member) {
  Contraction(frame, stage, region, member).emit();
}

}  // namespace frit::codegen
