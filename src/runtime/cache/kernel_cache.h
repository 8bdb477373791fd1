#pragma once

#include <span>
#include <vector>

#include "codegen/executable.h"
#include "runtime/compile/program.h"

namespace frit::runtime {

/// The machine code of each launch. Kernels that the cache lacks compile in parallel, and kernels
/// that differ only in name compile once. A library call has none.
std::vector<MachineCode> load_kernels(std::span<const codegen::Launch> launches,
                                      const schedule::Target& target, const Interrupt& interrupt);

/// Forgets and unloads the kernels that no program holds.
void release_unused_kernels();

}  // namespace frit::runtime
