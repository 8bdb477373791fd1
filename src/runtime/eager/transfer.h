/// Moves a value that is in memory to another device, or onto a mesh, or off one.
#pragma once

#include "graph/ir/node.h"

namespace frit::runtime {

/// The memory of `copy`, which is an Op::Copy. A source on a mesh is whole. CPUs share memory.
graph::Buffer transfer(const graph::NodeRef& source, const graph::Primitive& copy);

}  // namespace frit::runtime
