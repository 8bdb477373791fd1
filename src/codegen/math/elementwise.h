/// What each elementwise op means, in kernel IR. Every emitter shares this one definition.
#pragma once

#include <span>

#include "codegen/ir/builder.h"
#include "graph/ir/op.h"

namespace frit::codegen {

/// The IR dtype that holds a tensor dtype: int16 for the 16-bit floats, else the dtype itself.
inline DType storage_type(DType dtype) { return graph::is_half(dtype) ? DType::Int16 : dtype; }

/// Applies `op` to `operand_dtype` (for Select, that of its choices), giving `result_dtype`, both
/// in their storage types. Operands may mix scalars and vectors. Each lane's result depends on that
/// lane's operands alone, bit for bit, whatever the number of lanes. No operand value traps.
Value emit_elementwise(graph::Op op, DType operand_dtype, DType result_dtype,
                       std::span<const Value> operands);

}  // namespace frit::codegen
