/// Matrix products that cuBLASLt computes.
#pragma once

#include "schedule/schedule.h"

namespace frit::schedule::gpu {

/// Gives it the large products of floats, but for those around an online softmax and those that
/// prefer the tensor cores, which are left to fuse. An operand that is no strided matrix gets a
/// stage of its own.
void choose_library_calls(Schedule& schedule);

/// Lets each call take over the bias, the rounding and the activation that follow it.
///
///   v0[i, j] = sum over k of float(a[i, k]) * float(b[k, j])
///   v1[i, j] = bfloat16(v0[i, j] + float(c[j]))               ->   v1 = product(a, b, bias c)
void fold_epilogues(Schedule& schedule);

}  // namespace frit::schedule::gpu
