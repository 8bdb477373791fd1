/// Where the tiles of a cluster lie in the scratch of one task.
#pragma once

#include <functional>

#include "schedule/ir/cluster.h"

namespace frit::schedule {

/// What a member keeps in scratch: its tile, and what it needs only while it runs.
struct ScratchNeeds {
  Layout tile_layout = {};
  Dim tile_bytes = 0;
  Dim work_bytes = 0;
};
using ScratchRule = std::function<ScratchNeeds(const Member&, const Stage&, const ValueInfo&,
                                               const Shape& lengths)>;
/// Places those needs, sharing bytes between those that are never live together.
void assign_scratch(const Pipeline& pipeline, Cluster& cluster, const ScratchRule& rule);

/// For a member whose home is a tile. `pitch_of` pads the rows of one that transposes.
ScratchNeeds dense_tile(const Stage& stage, const ValueInfo& value, const Shape& lengths,
                        Dim (*pitch_of)(const Dim& elements, DType dtype));

}  // namespace frit::schedule
