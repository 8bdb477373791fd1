/// The steps that grow a random graph: each primitive, and the compositions that stress fusion.
#pragma once

#include <span>

#include "fuzz/graphs/draft.h"

namespace frit::test {

struct Move {
  /// Builds on x, which has at least one axis and one element if the move `needs_elements`.
  graph::NodeRef (*make)(Draft& draft, const graph::NodeRef& x);
  int weight = 1;
  bool needs_elements = true;
};

std::span<const Move> all_moves();

}  // namespace frit::test
