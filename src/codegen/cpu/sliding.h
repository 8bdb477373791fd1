#pragma once

#include "codegen/emitter.h"

namespace frit::codegen::cpu {

/// A reduction whose window slides (schedule/cpu/sliding_windows.h).
void emit_sliding(const Work& work, const schedule::SlidingWindow& window);

}  // namespace frit::codegen::cpu
