#pragma once

#include <array>

#include "codegen/ir/builder.h"

namespace frit::codegen {

/// Philox4x32-10, the counter-based generator of Salmon, Moraes, Dror and Shaw (2011). Each 32-bit
/// word, in and out, is the low half of an int64 whose high half means nothing.
std::array<Value, 4> philox_words(std::array<Value, 4> counter, std::array<Value, 2> key);

/// The Philox op.
Value emit_philox(Value counter, Value key);

}  // namespace frit::codegen
