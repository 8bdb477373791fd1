#pragma once

#include "graph/graph.h"

namespace frit::schedule {

/// Leaves room above the subnormal numbers, which begin at -87.3, for a division by the total.
inline constexpr double kFaintExponent = -80;

/// Where the float32 weights of a softmax only go into sums and a contraction, those under 2e-35 of
/// their row's largest become zero. They or their products would be subnormal, and Intel's cores
/// are many times as slow on those.
///
///   d = x - max(x);  w = exp(d)                  w = exp(d < -80 ? -inf : d)
///   y = (w / sum(w)) @ v                  ->     y = (w / sum(w)) @ v
///
/// Such a sum is then off by at most that share of its other factors, or NaN if one is infinite.
/// The weights stay if the graph goes on to tell it from zero, as log(y) or y / sum(y) would. A
/// huge factor, and what a later graph does with a result, cannot be known.
graph::Graph drop_faint_weights(const graph::Graph& graph);

}  // namespace frit::schedule
