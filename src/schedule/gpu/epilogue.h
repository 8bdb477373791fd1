/// What a library can do to a product on its way out.
#pragma once

#include <span>

#include "schedule/ir/pipeline.h"

namespace frit::schedule::gpu {

/// The operand of a step that widens a 16-bit float, and otherwise the step itself.
int before_widening(const Body& body, int step);

/// The step in a dtype that holds it exactly.
int narrowed(Body& body, int step, DType dtype);

/// Where all the readers of a library's product first add one bias to it, or round it to the 16
/// bits of its operands, or both, the library does that instead. `positions` are the pipeline's.
///
///   v1[i, j] = erf(bfloat16(v0[i, j] + float(b[j])))    ->    v1[i, j] = erf(v0[i, j])
void fold_bias_and_rounding(Pipeline& pipeline, int call, std::span<const int> readers,
                            std::span<const int> positions);

}  // namespace frit::schedule::gpu
