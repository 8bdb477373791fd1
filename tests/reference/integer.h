#pragma once

#include <cstdint>

#include "graph/ir/op.h"

namespace frit::test {

/// An elementwise op on integers or bools, before its result wraps to the dtype.
int64_t integer_op(graph::Op op, DType dtype, int64_t a, int64_t b);

}  // namespace frit::test
