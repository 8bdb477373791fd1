/// The order of a nest's loops, as far as both backends find it alike.
#pragma once

#include <span>
#include <vector>

#include "schedule/schedule.h"

namespace frit::schedule {

/// The short ones among some axes on whose position a step depends, such as the one that chooses
/// between the halves of a byte. A loop over them is best written out.
AxisSet axes_to_unroll(const LoopNest& nest, AxisSet axes);

/// `axes` by falling stride in an address.
std::vector<int> axes_by_stride(const LoopNest& nest, AxisSet axes, const Index& address);

/// The axes by falling stride in the address that varies with the most points. Those that it does
/// not vary with go first, or last so that it is reused while it is in cache.
std::vector<int> order_by_stride(const LoopNest& nest, std::span<const Index> addresses,
                                 bool reuse);

/// All the axes, from the slowest to the fastest in the largest thing that the nest reads.
std::vector<int> order_of_reads(const Pipeline& pipeline, const LoopNest& nest);

/// Whether two axes can be walked as one, because each index moves along `outer` by as much as it
/// does over all of `inner`.
bool axes_join(const LoopNest& nest, std::span<const Index> indices, int outer, int inner);

/// Has the target's backend set the loops of one stage.
void choose_loops(Pipeline& pipeline, int id, const Target& target);
void choose_all_loops(Schedule& schedule);

}  // namespace frit::schedule
