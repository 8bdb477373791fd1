/// The order of a stage's loops, and which of them runs across the lanes of a vector.
#pragma once

#include <span>
#include <vector>

#include "schedule/ir/stage.h"
#include "schedule/target.h"

namespace frit::schedule {

/// A transposing load fetches this many neighbours for each lane.
inline constexpr int kTransposedRun = 4;
/// So many positions of a jammed axis are worked on at once.
inline constexpr int kJammedRows = 4;

/// All the axes, from the slowest to the fastest in the largest thing that the stage reads.
std::vector<int> order_of_reads(const Pipeline& pipeline, const Stage& stage);

/// Whether two axes can be walked as one, because each index moves along `outer` by as much as it
/// does over all of `inner`.
bool axes_join(const Stage& stage, std::span<const Index> indices, int outer, int inner);

/// Lets the last of some `axes` of a Map stand for those before it too, as far as they join.
/// Returns those, which are left with one element.
AxisSet join_axes(Stage& map, AxisSet axes, const std::function<Index(const Expr&)>& address_of);

/// Whether a load at `address` is one of those that `loops` transposes.
bool is_transposed(const Stage& stage, const Loops& loops, const Expr& load, const Index& address);

/// Takes the vector axis with the least estimated cost. `address_of` locates each load.
Loops choose_loops(const Stage& stage, const std::function<Index(const Expr&)>& address_of,
                   const Index& destination, const Target& target);

/// Sets the loops of a stage of the pipeline.
void choose_loops(Pipeline& pipeline, int id, const Target& target);

/// Moves each large transposed load to a stage of its own, which fusion then keeps in a tile. Both
/// tensors of a + transpose(b) are thus read along their rows. So too for a small strided load that
/// is repeated many times, and for arithmetic that the order of the loops would repeat.
void separate_steps(Pipeline& pipeline, const Target& target);

}  // namespace frit::schedule
