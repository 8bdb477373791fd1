/// A product's operand that is far wider than the integers or 16-bit floats that it is computed
/// from is never stored. The product decodes it as it goes, however the decoding is spelled.
///
///   x @ ((cat(bytes & 15, bytes >> 4) - 8.0) * scales)     reads only x, bytes and scales
#pragma once

#include <optional>
#include <vector>

#include "graph/rewrite/rewrite.h"

namespace frit::schedule {

/// For each instruction, whether it is a step of such a decoding.
std::vector<bool> find_decoding(const graph::Graph& graph);

/// Restates a Concat of equal parts as a choice between them along an axis of its own. The parts
/// are then read at one place, and so share their loads. Returns nothing for other instructions.
std::optional<int> concat_by_selection(graph::GraphWriter& writer,
                                       const graph::Instruction& concat);

}  // namespace frit::schedule
