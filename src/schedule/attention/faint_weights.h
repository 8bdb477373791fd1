#pragma once

#include <vector>

#include "schedule/ir/cluster.h"

namespace frit::schedule {

/// Float32 weights under 2e-35 of their row's largest are subnormal, or soon will be, and Intel's
/// cores multiply those many times more slowly. They are less than a rounding error if they only go
/// into sums and products with the largest, and the other factors are all of a moderate size.
///
/// Returns the tests of those factors, or none if the weights must stay or no product would gain.
std::vector<LoopNest> tests_for_faint_weights(const Pipeline& pipeline, const Cluster& cluster,
                                              const OnlineSoftmax& softmax);

/// `failed` is the value that says whether any of those tests was true.
///
///   w = exp(d)   ->   w = exp(d < (failed ? -inf : -80) ? -inf : d)
void drop_faint_weights(Pipeline& pipeline, const OnlineSoftmax& softmax, int failed);

}  // namespace frit::schedule
