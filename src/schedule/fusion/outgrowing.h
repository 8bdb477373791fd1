/// A cost model sees a symbolic cluster at a few samples, and a run may have any sizes. So merges
/// whose time or scratch would grow faster than their stages' own are ruled out by their form.
#pragma once

#include "schedule/ir/cluster.h"

namespace frit::schedule {

/// The symbolic axes of the member's stage that no tile can cut.
AxisSet whole_symbolic_axes(const Stage& stage, const Member& member);

/// Whether a tile would span two such axes, or compute one for the sake of a part of it. The
/// cluster need not be tiled yet.
bool may_outgrow(const Pipeline& pipeline, const Cluster& cluster);

/// Whether a contraction's tile would hold all of a symbolic row axis, and may have so few columns
/// that each row is mostly the padding of a vector.
bool may_be_mostly_padding(const Pipeline& pipeline, const Cluster& cluster);

}  // namespace frit::schedule
