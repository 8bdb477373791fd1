#pragma once

#include "codegen/cpu/vector_walker.h"

namespace frit::codegen::cpu {

/// Walks all the loops of a Map. A long row is split so that its middle tests no guard.
///
///   for i < n: y[i] = x[i - 1] if i >= 1    ->    the first vector and the last, with masks
///                                                 for the vectors between: y[i] = x[i - 1]
void walk_splitting(Builder& builder, const LoopNest& nest, VectorWalker& walker,
                    const VectorWalker::Body& body);

}  // namespace frit::codegen::cpu
