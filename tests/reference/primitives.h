#pragma once

#include <vector>

#include "graph/ir/node.h"
#include "reference/estimate.h"

namespace frit::test {

/// The elements of a pending node from those of its operands, all in row-major order.
Estimates estimate_node(const graph::Node& node, const std::vector<const Estimates*>& operands);

}  // namespace frit::test
