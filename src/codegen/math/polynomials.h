/// The commonest float32 functions, inline and with no branch: a call would spill every vector
/// register. Each spends its 4 ULP on being short, and keeps to them with or without FMA.
#pragma once

#include "codegen/ir/builder.h"

namespace frit::codegen {

Value inline_exp(Value x);
Value inline_log(Value x);

/// These two never leave [-1, 1], and reach both ends.
Value inline_tanh(Value x);
Value inline_erf(Value x);

/// These two never leave [-1, 1], and hold for NaN and for magnitudes up to `kLargestInlineAngle`.
Value inline_sin(Value x);
Value inline_cos(Value x);
inline constexpr float kLargestInlineAngle = 0x1p20f;

}  // namespace frit::codegen
