#pragma once

#include <span>
#include <vector>

#include "codegen/executable.h"
#include "runtime/jit.h"

namespace frit::runtime {

/// The machine code of each launch. Kernels that the cache lacks compile in parallel, and kernels
/// that differ only in name compile once.
std::vector<MachineCode> load_kernels(std::span<const codegen::Launch> launches,
                                      const schedule::Target& target);

}  // namespace frit::runtime
