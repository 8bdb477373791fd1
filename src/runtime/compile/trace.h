/// A graph over placeholders, for `compile` and `Program` to run many times.
#pragma once

#include <span>
#include <string_view>
#include <vector>

#include "graph/ir/graph.h"

namespace frit::runtime {

struct Trace {
  /// Its first inputs are the placeholders, row-major as its outputs are, and the rest are bound.
  graph::Graph graph;
  /// Of its outputs, and of its inputs but for those that pass by value.
  Device device = {};
  /// The tensors and the scalars that the graph captured, and the address of each.
  std::vector<graph::NodeRef> bound;
  std::vector<void*> bound_addresses;
};

/// Each of `roots` is an output, or a Store. A lazy tensor that needs no placeholder and that
/// something else holds, such as a weight, is evaluated now and bound. `op` names the caller.
/// It throws unless one device can run it all.
Trace make_trace(std::string_view op, std::span<const graph::NodeRef> placeholders,
                 std::span<const graph::NodeRef> roots);

}  // namespace frit::runtime
