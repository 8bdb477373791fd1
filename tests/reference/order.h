/// The ops of the reference evaluator that give positions. Intervals that overlap have no order.
#pragma once

#include <span>

#include "graph/ir/op.h"
#include "reference/estimate.h"

namespace frit::test {

Estimate position_of_extreme(std::span<const Estimate> row, DType dtype, graph::Op combiner);
Estimates sorted_positions(std::span<const Estimate> row, DType dtype, bool descending);

}  // namespace frit::test
