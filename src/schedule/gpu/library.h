#pragma once

#include "schedule/ir/stage.h"
#include "schedule/target.h"

namespace frit::schedule::gpu {

/// Gives large products of floats to cuBLASLt, which alone uses the tensor cores. An operand that
/// is no strided matrix gets a stage of its own. With `fuse`, a product also takes over its
/// epilogue, and those of a stream are left to fuse.
///
///   v0[i, j] = sum over k of float(a[i, k]) * float(b[k, j])
///   v1[i, j] = bfloat16(v0[i, j] + float(c[j]))               ->   v1 = product(a, b, bias c)
void choose_library_calls(Pipeline& pipeline, const Target& target, bool fuse);

}  // namespace frit::schedule::gpu
