/// The elementwise ops of the reference evaluator, one element at a time.
#pragma once

#include "graph/ir/op.h"
#include "reference/estimate.h"

namespace frit::test {

/// A unary op ignores `second`. `dtype` is that of the operands.
Estimate estimate_op(graph::Op op, DType dtype, const Estimate& a, const Estimate& second);
/// A comparison of a value with itself, which an interval decides though it overlaps itself.
Estimate estimate_self_comparison(graph::Op op, DType dtype, const Estimate& x);
Estimate estimate_select(DType dtype, const Estimate& condition, const Estimate& if_true,
                         const Estimate& if_false);
Estimate estimate_cast(DType from, DType to, const Estimate& x);
Estimate estimate_bitcast(DType from, DType to, const Estimate& x);

}  // namespace frit::test
