#pragma once

#include "graph/ir/graph.h"

namespace frit::schedule {

/// Restates the primitives that have no kind of stage of their own.
///
///   argmax(x)          ->   min(where(x == max(x) or x != x, position, the last position))
///   sort(x)            ->   sort(an int64 key that rises as x does), ascending
///   concat(a, ..., z)  ->   update(... update(empty, a) ..., z), when the parts are many
///
/// It also restates a sparse scatter into 16-bit floats (narrow_scatter.h).
graph::Graph decompose(const graph::Graph& graph);

}  // namespace frit::schedule
