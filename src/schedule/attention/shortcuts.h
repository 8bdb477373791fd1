#pragma once

#include "schedule/schedule.h"

namespace frit::schedule {

/// Three ways to save work give the same answer only for ordinary numbers: skipping what a mask
/// hides (skipping.h), an online softmax in one walk (rescaling.h) and dropping faint weights
/// (faint_weights.h). A cluster that takes one gets small kernels before it, which test the
/// operands in each run. If a test fails, the cluster does all the work.
///
///   y = softmax(causal(q * k)) * v    ->    c = whether some |v| is above 2^30, or NaN
///                                           y = ..., where rows end at the diagonal unless c
void take_shortcuts(Schedule& schedule);

}  // namespace frit::schedule
