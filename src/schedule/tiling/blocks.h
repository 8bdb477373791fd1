/// How loops over reduced axes are cut into blocks.
#pragma once

#include <cstdint>
#include <ranges>
#include <span>

#include "schedule/ir/cluster.h"

namespace frit::schedule {

/// Cuts nested loops into even blocks of at most `limit` points, and returns a block's length along
/// each. The inner loops stay whole, one is cut, and those outside it advance singly.
///
///   lengths [5, 100, 9], limit 256   ->   [1, 25, 9]
Shape block_lengths(std::span<const Dim> lengths, Dim limit);

/// The lengths of a contraction's tile, with the K axes cut to at most `k_block` positions.
Shape block_k(const Stage& stage, const Shape& lengths, int64_t k_block);

/// Lays `axes` end to end in the order of the stage's loops, `unit` apart, and returns how many
/// positions that is.
template <typename List, typename Size = List::value_type>
Size flatten(const Stage& stage, AxisSet axes, const List& lengths,
             const std::type_identity_t<Size>& unit, List& strides) {
  Size count = 1;
  for (const int axis : std::views::reverse(stage.loops.order)) {
    if (has(axes, axis)) {
      strides[axis] = count * unit;
      count *= lengths[axis];
    }
  }
  return count;
}

}  // namespace frit::schedule
