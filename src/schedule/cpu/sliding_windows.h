#pragma once

#include "schedule/schedule.h"

namespace frit::schedule::cpu {

/// Finds the reductions that add up a small window, which slides along an axis other than that of
/// their lanes: a depthwise convolution, or an average pooling with the channels last. A row of
/// their results stays in registers, and each operand is loaded once for all whose windows hold it.
///
///   for n: for k: sum[n] += w[k] * x[n + k]   ->   for i: v = x[i]; for k: sum[i - k] += w[k] * v
void find_sliding_windows(Schedule& schedule);

}  // namespace frit::schedule::cpu
