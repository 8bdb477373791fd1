/// Maps whose operands or result are contiguous along another axis than the lanes.
#pragma once

#include "codegen/cpu/vector_walker.h"

namespace frit::codegen::cpu {

/// Transposes loads in registers. The transposed axis runs innermost, so that each lane reads along
/// one row for a long while.
void walk_transposing(Builder& builder, const LoopNest& nest, VectorWalker& walker,
                      const VectorWalker::Body& body);

/// Computes a vector for each position of a tiny axis, and stores them woven together. Returns
/// false, having done nothing, if the region or the destination does not have that axis whole.
///
///   a0 a1 a2 a3,  b0 b1 b2 b3   ->   a0 b0 a1 b1,  a2 b2 a3 b3
bool emit_interleaved(Builder& builder, const LoopNest& nest, VectorWalker& walker,
                      const Location& destination);

}  // namespace frit::codegen::cpu
