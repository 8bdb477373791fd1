/// Conversions between tensor dtypes, in kernel IR. Values come and go in their storage types.
#pragma once

#include "codegen/ir/builder.h"

namespace frit::codegen {

/// The value in `graph::compute_type(dtype)`, exactly.
Value widen(Value stored, DType dtype);

/// The `dtype` nearest to a value of its compute type, in its storage type. Ties go to even.
Value narrow(Value value, DType dtype);

/// The Cast op.
Value emit_cast(Value stored, DType from, DType to);

}  // namespace frit::codegen
