/// Where a mask that is made of positions alone fixes a value, whatever the tensors hold.
#pragma once

#include <vector>

#include "schedule/stage.h"

namespace frit::schedule {

/// A step has the value `fill` wherever `condition` is negative, unless it is NaN there.
struct Masked {
  Index condition;
  Scalar fill;
  /// It holds only at the positions of one line along these axes, as the step has met an operand
  /// that is the same along them alone. Where that is not finite, neither is the rest of the line.
  AxisSet along = ~AxisSet{0};
};

/// For each stage, and each of its results. Masks are followed from one stage to the next.
///
///   v0[i, j] = exp(where(j <= i, x[i, j], -inf) - m[i])    ->    0 where i - j < 0, along j
std::vector<std::vector<std::vector<Masked>>> masked_results(const Pipeline& pipeline);

}  // namespace frit::schedule
