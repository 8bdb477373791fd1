/// What a shortcut needs of the numbers, and how a run tests that.
#pragma once

#include <limits>
#include <span>
#include <vector>

#include "schedule/ir/cluster.h"

namespace frit::schedule {

/// At every point of a stage, the magnitude of a step lies in a range. NaN lies in none.
struct Assumption {
  int stage = kAbsent;
  int step = kAbsent;
  double least = 0;
  double most = std::numeric_limits<float>::max();

  friend bool operator==(const Assumption&, const Assumption&) = default;
};

/// For what multiplies a term, or divides it. Three such leave room for a sum of any length.
Assumption moderate(int stage, int step, bool divides);

/// Adds to `tests` the Maps that are true wherever an assumption fails, and which can run before
/// the cluster. Returns false, and adds nothing, if one would need what the cluster computes, or
/// cost much beside its stage.
bool add_tests(const Pipeline& pipeline, const Cluster& cluster,
               std::span<const Assumption> assumptions, std::vector<LoopNest>& tests);

}  // namespace frit::schedule
