/// The legality half of the fusion rule: along which axes can a set of stages be cut into tiles?
#pragma once

#include <span>

#include "schedule/ir/cluster.h"
#include "schedule/ir/dependencies.h"
#include "schedule/target.h"

namespace frit::schedule {

/// A cluster has at most this many members, which bounds the time that one merge takes to judge.
inline constexpr int kMostMembers = 32;

/// Ties a producer's axis to its consumer's where the index is a multiple of that axis plus a
/// bounded halo. A class of tied axes can be tiled if no tile then needs anything from another one.
/// With no such class the cluster is a single tile, which is always legal. `stages` are in order.
///
///   m[i]    = max over j of x[i, j]        i: tiled
///   y[i, j] = x[i, j] - m[i]               j: not, since y needs all of the reduction over it
///
/// A value that only these stages read gets a tile as its home. Nothing is cut yet.
Cluster find_tile_axes(const Dataflow& flow, std::span<const int> stages, const Target& target);

/// Whether `writer` may put its value in the memory of `storage`, given what the members read of
/// it.
bool can_overwrite(const Dataflow& flow, const Cluster& cluster, const Member& writer, int storage);

}  // namespace frit::schedule
