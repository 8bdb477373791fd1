/// Where a mask that is made of positions alone fixes a value, whatever the tensors hold.
#pragma once

#include <vector>

#include "schedule/attention/assumptions.h"
#include "schedule/ir/pipeline.h"

namespace frit::schedule {

/// A step has the value `fill` wherever `condition` is negative, given what is assumed of the
/// operands that it has met since the mask.
struct Masked {
  Index condition;
  Scalar fill;
  std::vector<Assumption> assumptions = {};
};

/// For each stage, and each of its results.
using MaskedResults = std::vector<std::vector<std::vector<Masked>>>;

/// Masks are followed from one stage to the next.
///
///   v0[i, j] = exp(where(j <= i, x[i, j], -inf) - m[i])    ->    0 where i - j < 0, if m is finite
MaskedResults masked_results(const Pipeline& pipeline);

}  // namespace frit::schedule
