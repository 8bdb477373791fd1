/// Loads, stores and atomics as CUDA C++.
#pragma once

#include <string>
#include <vector>

#include "codegen/gpu/cuda/emit.h"
#include "codegen/gpu/cuda/values.h"

namespace frit::codegen::cuda {

/// The statements of one access. Neighbouring lanes move as one word of up to 16 bytes, as far as
/// their offset is known to be aligned and the buffer is. A word that goes from global memory
/// straight to a panel is copied asynchronously.
std::vector<std::string> emit_access(const Kernel& kernel, const Values& values, int id,
                                     Pointers pointers);

}  // namespace frit::codegen::cuda
