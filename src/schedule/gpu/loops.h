/// The order in which a GPU's threads walk a stage.
#pragma once

#include "schedule/schedule.h"

namespace frit::schedule::gpu {

/// Orders the axes as the largest access lies in memory, so that a warp touches whole lines. The
/// destination wins a tie; a constant one leaves the choice to the loads.
Loops choose_loops(const LoopNest& nest, const AddressOf& address_of, const Index& destination,
                   const Target& target);

/// Moves each large load that runs across a stage's order to a stage of its own, which walks in the
/// order of that load. Fusion then keeps it in a tile, so it is transposed in shared memory.
void separate_transposes(Schedule& schedule);

}  // namespace frit::schedule::gpu
