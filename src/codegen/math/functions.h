/// The elementary functions of float32 and float64, within 4 ULP over their whole domains.
#pragma once

#include <vector>

#include "codegen/ir/builder.h"
#include "graph/ir/op.h"

namespace frit::codegen {

/// One of the unary ops from Exp to Lgamma, or Pow, Atan2 or Fmod.
Value emit_function(graph::Op op, const std::vector<Value>& operands);

}  // namespace frit::codegen
