#pragma once

#include <optional>

#include "graph/rewrite/rewrite.h"

namespace frit::schedule {

/// A scatter into 16-bit floats sums in float32. If it has few points, only the elements that they
/// touch are widened, so that a large table needs no copy. Of the points that meet, one leads.
///
///   y = narrow(wide(x) with v added at i)   ->   leader = (a table with 0, 1, ... put at i)[i]
///                                                sums = wide(x)[i] with v added at leader
///                                                y = x with narrow(sums[leader]) put at i
///
/// Returns what replaces the Cast, if it is such a one.
std::optional<int> scatter_without_widening(graph::GraphWriter& writer,
                                            const graph::Instruction& cast);

}  // namespace frit::schedule
