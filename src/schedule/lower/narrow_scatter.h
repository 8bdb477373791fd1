#pragma once

#include <optional>

#include "graph/rewrite/rewrite.h"

namespace frit::schedule {

/// A scatter into 16-bit floats sums in float32. If it may have few points, only the elements that
/// they touch are widened, so that a large table needs no copy. The sums never outgrow that copy.
///
///   y = narrow(wide(x) with v added at i)   ->   row = (a table with 0, 1, ... put at i)[i]
///                                                sums = wide(x)[i] put at row, and v added there
///                                                y = x with narrow(sums[row]) put at i
///
/// Returns what replaces the Cast, if it is such a one.
std::optional<int> scatter_without_widening(graph::GraphWriter& writer,
                                            const graph::Instruction& cast);

}  // namespace frit::schedule
