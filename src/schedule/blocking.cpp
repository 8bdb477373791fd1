#include "schedule/blocking.h"

#include <algorithm>
#include <bit>
#include <numeric>
#include <ranges>

#include "schedule/plan.h"

namespace frit::schedule {
namespace {

/// Lays `axes` end to end in the order of the stage's loops, and returns how many positions that
/// is.
int64_t flatten(const Stage& stage, AxisSet axes, std::span<const int64_t> lengths, int64_t unit,
                Strides& strides) {
  int64_t count = 1;
  for (const int axis : std::views::reverse(stage.loops.order)) {
    if (has(axes, axis)) {
      strides[axis] = count * unit;
      count *= lengths[axis];
    }
  }
  return count;
}

/// Along the outermost row axis: as few as make whole register tiles. Where the operand is
/// contiguous along its rows instead, enough to use the cache lines that are fetched.
int64_t rows_packed_at_once(const Stage& stage, std::span<const int64_t> lengths,
                            const RegisterTile& tile) {
  constexpr int kTilesIfTransposed = 16;
  const int outermost = std::countr_zero(stage.rows);
  int64_t inner = 1;
  for (int axis = outermost + 1; axis < stage.rank(); ++axis) {
    inner *= has(stage.rows, axis) ? lengths[axis] : 1;
  }
  const int64_t rows =
      tile.rows * (stage.loops.transposed_axis == kAbsent ? 1 : kTilesIfTransposed);
  const int64_t least = tile.rows / std::gcd<int64_t>(tile.rows, inner);
  return std::min(round_up(ceil_divide(rows, inner), least), lengths[outermost]);
}

}  // namespace

std::vector<int64_t> block_lengths(std::span<const int64_t> lengths, int64_t limit) {
  std::vector<int64_t> blocks(lengths.size());
  for (auto loop = std::ssize(lengths) - 1; loop >= 0; --loop) {
    blocks[loop] = ceil_divide(lengths[loop], ceil_divide(lengths[loop], limit));
    limit = blocks[loop] < lengths[loop] ? 1 : limit / lengths[loop];
  }
  return blocks;
}

RegisterTile register_tile(DType dtype, const Target& target) {
  // Six rows leave registers for a row of the right operand and one element of the left.
  constexpr int kRows = 6;
  const int64_t size = std::max<int64_t>(size_of(dtype), 4);
  // The left operand's rows then fill a quarter of the first cache, while the right streams past.
  return {kRows, target.vector_registers / 8, static_cast<int>(target.vector_bytes / size),
          target.l1_bytes / 4 / kRows / size};
}

int64_t spread_pitch(int64_t elements, DType dtype) {
  const int64_t line = kAlignment / size_of(dtype);
  return (ceil_divide(elements, line) | 1) * line;
}

ContractBlocks block_contraction(const Stage& stage, DType dtype, std::span<const int64_t> lengths,
                                 const Target& target) {
  ContractBlocks blocks{.tile = register_tile(dtype, target),
                        .lengths = {lengths.begin(), lengths.end()}};
  const int kept = std::countr_zero(stage.reduced);
  std::ranges::copy(block_lengths(lengths.subspan(kept), blocks.tile.depth),
                    blocks.lengths.begin() + kept);
  // A short last tile would leave gaps between the terms, unless the axes outside it advance
  // singly.
  for (int axis = kept; axis < stage.rank(); ++axis) {
    if (lengths[axis] < stage.extents[axis]) {
      std::fill(blocks.lengths.begin() + kept, blocks.lengths.begin() + axis, 1);
    }
  }
  const auto panel = [&](AxisSet rows, int64_t row_multiple, AxisSet columns) {
    Panel made{.strides = Strides(lengths.size())};
    made.pitch = spread_pitch(flatten(stage, columns, blocks.lengths, 1, made.strides), dtype);
    made.rows =
        round_up(flatten(stage, rows, blocks.lengths, made.pitch, made.strides), row_multiple);
    made.elements = made.rows * made.pitch;
    return made;
  };
  blocks.result = panel(stage.rows, blocks.tile.rows, stage.columns);
  blocks.right = panel(stage.reduced, 1, stage.columns);
  blocks.lengths[std::countr_zero(stage.rows)] = rows_packed_at_once(stage, lengths, blocks.tile);
  blocks.left = panel(stage.rows, blocks.tile.rows, stage.reduced);
  const AxisSet batch = ~(stage.rows | stage.columns | stage.reduced);
  blocks.result.elements *=
      flatten(stage, batch, lengths, blocks.result.elements, blocks.result.strides);
  return blocks;
}

}  // namespace frit::schedule
