/// Writes to a view of a tensor, as writes to the tensor, which can then run in place.
#pragma once

#include <optional>

#include "graph/rewrite/rewrite.h"

namespace frit::schedule {

/// For an instruction that undoes the view that its operand wrote to.
///
///   row = cache[1];  row' = row with [i] = x;  cache with [1] = row'   ->   cache with [1, i] = x
std::optional<int> write_through_view(graph::GraphWriter& writer,
                                      const graph::Instruction& instruction);

}  // namespace frit::schedule
