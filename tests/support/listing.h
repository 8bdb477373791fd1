#pragma once

#include <functional>
#include <span>
#include <string>
#include <vector>

#include "graph/ir/graph.h"

namespace frit::test {

/// The roots and every node under them, each after its operands.
std::vector<graph::Node*> nodes_under(std::span<const graph::NodeRef> roots);

/// An instruction for each of `nodes_under(roots)`, and a row-major output for each root that is no
/// store. The inputs are the placeholders, in the order met, and have no strides yet.
graph::Graph graph_of(std::span<const graph::NodeRef> roots);

/// One line for each of `nodes_under(roots)`, such as "%2 = slice(%0, %1) axes=[1] steps=[-2] :
/// float32 [3, 4]". `note` adds to a line.
std::string listing_of(std::span<const graph::NodeRef> roots,
                       const std::function<std::string(const graph::Node&)>& note = nullptr);

}  // namespace frit::test
