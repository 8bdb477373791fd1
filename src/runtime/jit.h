#pragma once

#include <memory>

#include "codegen/ir.h"
#include "schedule/target.h"

namespace frit::runtime {

/// A kernel's machine code in this process. It is unmapped when the last copy goes.
struct MachineCode {
  codegen::KernelFunction function = nullptr;
  size_t bytes = 0;
  std::shared_ptr<void> mapping;
};

/// Compiles and links a kernel with LLVM ORC. Threads may call this at the same time.
MachineCode load_kernel(const codegen::Kernel& kernel, const schedule::Target& target);

}  // namespace frit::runtime
