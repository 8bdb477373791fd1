#pragma once

#include "graph/ir/graph.h"

namespace frit::schedule {

/// Finishes the results that take the fewest steps first. The gradient of a late layer, and its
/// update, then let go of their operands before the earlier layers run.
///
/// Where results share many large values, finishing one keeps them all for the next. So it takes
/// the order in which the user built the ops, which is eager mode's, if that needs much less
/// memory, or if the sizes are symbolic.
graph::Graph choose_order(graph::Graph graph);

}  // namespace frit::schedule
