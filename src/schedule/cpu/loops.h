/// The order of a stage's loops, and which of them runs across the lanes of a vector.
#pragma once

#include "schedule/schedule.h"

namespace frit::schedule::cpu {

/// A transposing load fetches this many neighbours for each lane.
inline constexpr int kTransposedRun = 4;
/// So many positions of a jammed axis are worked on at once, where only one is jammed.
inline constexpr int kJammedRows = 4;

/// Lets the last of some `axes` of a Map stand for those before it too, as far as they join.
/// Returns those, which are left with one element.
AxisSet join_axes(LoopNest& map, AxisSet axes, const AddressOf& address_of);

/// Whether a load at `address` is one of those that `loops` transposes.
bool is_transposed(const LoopNest& nest, const Loops& loops, const Expr& load,
                   const Index& address);

/// Takes the vector axis with the least estimated cost. `address_of` locates each load.
Loops choose_loops(const LoopNest& nest, const AddressOf& address_of, const Index& destination,
                   const Target& target);

/// Moves each large transposed load to a stage of its own, which fusion then keeps in a tile. Both
/// tensors of a + transpose(b) are thus read along their rows. So too for a small strided load that
/// is repeated many times, and for arithmetic that the order of the loops would repeat.
void separate_steps(Schedule& schedule);

}  // namespace frit::schedule::cpu
