#pragma once

#include <string>

#include "codegen/ir/ir.h"

namespace frit::codegen::cuda {

/// What a kernel may assume of the pointers that it is given. Each is at least aligned to its
/// elements.
enum class Pointers : uint8_t { AlignedTo16, Unaligned };

/// The name of the one `extern "C"` function in each source.
inline constexpr const char* kEntryPoint = "frit_kernel";

/// CUDA C++ that needs no header. It must be compiled with --fmad=false and without fast math.
std::string emit_cuda(const Kernel& kernel, Pointers pointers);

}  // namespace frit::codegen::cuda
