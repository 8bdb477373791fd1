#pragma once

#include <optional>

#include "graph/ir/node.h"

namespace frit::graph {

/// The buffer of a view or bitcast that merely reads its operand's memory with other strides, from
/// another offset. Empty if the operand is not in memory or no strides can express the view.
/// On a mesh it is a view of each shard, if the members need nothing from each other.
///
///   [4, 6] with strides [6, 1], sliced to rows 1 and 3   ->   [2, 6], strides [12, 1], offset 6
std::optional<Buffer> alias_of(const Primitive& view, const std::vector<NodeRef>& operands);

}  // namespace frit::graph
