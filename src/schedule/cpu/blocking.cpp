#include "schedule/cpu/blocking.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <numeric>

#include "schedule/cpu/contraction.h"
#include "schedule/ir/plan.h"
#include "schedule/tiling/blocks.h"

namespace frit::schedule::cpu {
namespace {

/// More rows would need more pointers than there are registers.
constexpr int kMostRows = 8;
/// Neighbouring contractions share tiles best if they have one shape, so another must gain this.
constexpr double kGainOfOddShape = 1.04;

/// Cuts the outermost column axis that a tile has several of, to as few as fill register tiles.
/// Returns the lengths that a block has room for, which a symbolic tile may leave shorter still.
Shape block_columns(const Stage& stage, Shape& lengths) {
  int outermost = kAbsent;
  Dim inner = 1;
  for (int axis = 0; axis < stage.rank(); ++axis) {
    if (has(stage.columns(), axis) && outermost != kAbsent) {
      inner *= lengths[axis];
    } else if (has(stage.columns(), axis) && lengths[axis] != 1) {
      outermost = axis;
    }
  }
  Shape room = lengths;
  if (outermost != kAbsent) {
    const int64_t columns = stage.contract().tile.columns();
    const int64_t least = columns / std::gcd(columns, graph::known_divisor(inner));
    lengths[outermost] =
        provably_at_most(lengths[outermost], least) ? lengths[outermost] : Dim(least);
    room[outermost] = inner == 1 ? lengths[outermost] : min(room[outermost], least);
  }
  return room;
}

/// Each thread would pack all of a symbolic row axis that no tile cuts, however long. A block is of
/// whole register tiles, so that none reaches into the next.
void block_rows(const Stage& stage, Shape& lengths) {
  constexpr int kMostRegisterTiles = 256;
  const int outermost = std::countr_zero(stage.rows());
  if (Dim& length = lengths[outermost];
      !length.is_constant() && length == stage.extents[outermost]) {
    length = min(length, kMostRegisterTiles * stage.contract().tile.rows);
  }
}

/// Each product needs a core's attention once, but no sooner than its sum is ready, and each load
/// about as long. The loop and the second cache add a little.
double products_in(int rows, int vectors) {
  constexpr double kLatency = 8;
  return std::max<double>({1.0 * rows * vectors, 1.0 * rows + vectors, kLatency}) +
         0.1 * (rows + vectors);
}

/// An operand's blocks are short, so it can afford the pitch of the widest, which is a constant.
Dim operand_pitch(const Dim& columns, DType dtype) {
  constexpr int64_t kWidestConstant = 1024;
  const int64_t widest = graph::upper_bound(columns);
  return odd_pitch(widest <= kWidestConstant ? Dim(widest) : columns, dtype);
}

}  // namespace

int lanes_of(DType dtype, const Target& target) {
  return static_cast<int>(target.vector_bytes / std::max<int64_t>(size_of(dtype), 4));
}

RegisterTile choose_register_tile(const Stage& stage, DType dtype, const Target& target) {
  // Six rows leave registers for a row of the right operand and one element of the left.
  constexpr int kUsualRows = 6;
  // One row of words only waits for memory, which is fastest in two long runs.
  const bool streams = stage.rows() == 0 && stage.micro_kernel.terms != 1;
  const int most_vectors = streams ? 2 * kAlignment / target.vector_bytes : kUsualRows;
  const int64_t k_block =
      std::max<int64_t>((streams ? target.l1_bytes : target.l1_bytes / 4 / kUsualRows) /
                            std::max<int64_t>(size_of(dtype), 4),
                        stage.length_of(stage.loops.unrolled | stage.block_axes()));
  const int lanes = lanes_of(dtype, target);
  const auto extent_of = [&](AxisSet axes, int granule) {
    const Dim extent = stage.length_of(axes);
    return static_cast<double>(extent.is_constant() ? extent.value() : granule);
  };
  // A symbolic extent suits every shape alike.
  constexpr int kCommonMultiple = 840;
  const double rows = extent_of(stage.rows(), kCommonMultiple);
  const double columns = extent_of(stage.columns(), kCommonMultiple * lanes);
  // Block scales double the sums. Decoding holds on to what it has loaded, and to its masks.
  const int sums = stage.has_block_scales() ? 2 : 1;
  const Contract& plan = stage.contract();
  const bool decodes =
      plan.reads_in_place[1] && !plan.decodes_into_panel && plain_load(stage, 1) == nullptr;
  const int spare = (target.has_fma ? 1 : 2) + stage.micro_kernel.temporaries + (decodes ? 1 : 0);
  RegisterTile best;
  double least = INFINITY;
  for (RegisterTile tile{1, 1, lanes, k_block}; tile.vectors <= most_vectors; ++tile.vectors) {
    for (tile.rows = stage.rows() == 0 ? 1 : 2;
         tile.rows <= (stage.rows() == 0 ? 1 : kMostRows) &&
         (tile.rows * sums + (decodes ? 2 : 1)) * tile.vectors + spare <= target.vector_registers;
         ++tile.rows) {
      const bool is_usual = tile.rows == kUsualRows && tile.vectors == target.vector_registers / 8;
      if (const double products =
              products_per_k(tile, rows, columns) / (is_usual ? kGainOfOddShape : 1);
          products < least) {
        least = products;
        best = tile;
      }
    }
  }
  return best;
}

double products_per_k(const RegisterTile& tile, double rows, double columns) {
  const double vectors = std::ceil(columns / tile.lanes);
  const double whole = std::floor(vectors / tile.vectors);
  const auto rest = static_cast<int>(vectors - whole * tile.vectors);
  return std::ceil(rows / tile.rows) * (whole * products_in(tile.rows, tile.vectors) +
                                        (rest == 0 ? 0 : products_in(tile.rows, rest)));
}

Dim odd_pitch(const Dim& elements, DType dtype) {
  const int64_t line = kAlignment / size_of(dtype);
  return graph::grouped(ceil_divide(elements, line) / 2 * 2 + 1) * line;
}

ContractBlocks block_contraction(const Stage& stage, DType dtype, const Shape& lengths) {
  const Contract& plan = stage.contract();
  ContractBlocks blocks{.lengths = block_k(stage, lengths, plan.tile.k_block)};
  const auto panel = [&](AxisSet rows, int64_t row_multiple, AxisSet columns, auto pitch_of) {
    Panel made{.strides = Strides(lengths.size())};
    made.pitch = pitch_of(flatten(stage, columns, blocks.lengths, 1, made.strides), dtype);
    made.elements =
        round_up(flatten(stage, rows, blocks.lengths, made.pitch, made.strides), row_multiple) *
        made.pitch;
    return made;
  };
  blocks.result = panel(stage.rows(), plan.tile.rows, stage.columns(), odd_pitch);
  const AxisSet batch = stage.batch();
  blocks.result.elements *=
      flatten(stage, batch, lengths, blocks.result.elements, blocks.result.strides);
  if (!plan.reads_in_place[0]) {
    if (stage.rows() != 0) {
      block_rows(stage, blocks.lengths);
    }
    blocks.left = plan.packs_rows_inner ? panel(stage.reduced(), 1, stage.rows(), odd_pitch)
                                        : panel(stage.rows(), 1, stage.reduced(), operand_pitch);
  }
  Shape steps = blocks.lengths;
  blocks.lengths = block_columns(stage, steps);
  if (!plan.reads_in_place[1] || plan.decodes_into_panel) {
    blocks.right = panel(stage.reduced(), 1, stage.columns(), [&](const Dim& columns, DType) {
      return provably_at_most(columns, plan.tile.columns()) && columns.is_constant()
                 ? round_up(columns, plan.tile.lanes)
                 : operand_pitch(columns, dtype);
    });
  }
  blocks.lengths = std::move(steps);
  return blocks;
}

}  // namespace frit::schedule::cpu
