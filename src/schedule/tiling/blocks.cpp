#include "schedule/tiling/blocks.h"

#include <bit>

namespace frit::schedule {

Shape block_lengths(std::span<const Dim> lengths, Dim limit) {
  Shape blocks(lengths.begin(), lengths.end());
  for (auto loop = std::ssize(lengths) - 1; loop >= 0; --loop) {
    // The second term changes nothing, but shows the bound.
    blocks[loop] = min(ceil_divide(lengths[loop], ceil_divide(lengths[loop], limit)),
                       graph::upper_bound(limit));
    limit = max(limit / lengths[loop], 1);
  }
  return blocks;
}

Shape block_k(const Stage& stage, const Shape& lengths, int64_t k_block) {
  const auto k = std::span(stage.loops.order).last(std::popcount(stage.reduced()));
  Shape whole;
  for (const int axis : k) {
    whole.push_back(lengths[axis]);
  }
  Shape cut = block_lengths(whole, k_block);
  Shape blocks = lengths;
  // A short last tile would leave gaps in K, unless the axes outside it advance
  // singly.
  bool is_outside = false;
  for (auto loop = std::ssize(k) - 1; loop >= 0; --loop) {
    blocks[k[loop]] = is_outside ? Dim(1) : cut[loop];
    is_outside |= whole[loop] != stage.extents[k[loop]];
  }
  return blocks;
}

}  // namespace frit::schedule
