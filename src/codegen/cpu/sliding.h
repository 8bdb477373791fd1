#pragma once

#include "codegen/kernel/frame.h"

namespace frit::codegen {

/// Whether a reduction adds up a small window that slides along an axis other than that of its
/// lanes, as in a depthwise convolution or an average pooling with the channels last.
bool slides(const Stage& stage, const Region& region);

/// Keeps a row of results in registers, and loads each operand once for all whose windows hold it.
///
///   for n: for k: sum[n] += w[k] * x[n + k]   ->   for i: v = x[i]; for k: sum[i - k] += w[k] * v
void emit_sliding(Frame& frame, const Stage& stage, const Region& region,
                  const Location& destination);

}  // namespace frit::codegen
