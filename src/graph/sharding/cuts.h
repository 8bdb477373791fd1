/// The ways in which the members of a mesh can each run a part of one op, with no communication.
///
///   contract([M, K], [K, N])    M: (split, whole) -> split      N: (whole, split) -> split
///                               K: (split, split) -> partial
#pragma once

#include "graph/ir/graph.h"
#include "graph/sharding/sharding.h"

namespace frit::graph {

struct Cut {
  std::vector<Sharding> operands;
  Sharding result;
};

inline constexpr int kResult = -1;

/// Those in which the operand with this number, or the result, is split in the given way. Where
/// they split what a Gather or a Scatter indexes, that axis's index merely counts along the split.
/// Or else the Gather is partial: each member looks up what it has, and the rest adds nothing.
std::vector<Cut> cuts_with(const Graph& graph, const Instruction& self, int operand,
                           const Sharding& split);

/// Where a member's part of a Slice along the split axis starts in its part of the operand.
Dim start_at(int member, const Dim& start, int64_t step, const Sharding& operand,
             const Sharding& result);

}  // namespace frit::graph
