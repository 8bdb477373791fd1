/// Conversions between tensor dtypes, in kernel IR. Values come and go as their carriers.
#pragma once

#include "codegen/ir/builder.h"

namespace frit::codegen {

/// The value in `graph::compute_type(dtype)`, exactly.
Value widen(Value carrier, DType dtype);

/// The carrier of the `dtype` nearest to a value of its compute type. Ties go to even.
Value narrow(Value value, DType dtype);

/// The Cast op.
Value emit_cast(Value carrier, DType from, DType to);

}  // namespace frit::codegen
