#pragma once

#include <string>

#include "codegen/ir/ir.h"
#include "schedule/target.h"

namespace llvm {
class Module;
}

namespace frit::codegen::cpu {

/// Adds the kernel to `module`, one vector instruction for each of its own. The IR needs no
/// optimizer: the builder has shared and hoisted values already.
void emit_llvm(const Kernel& kernel, const std::string& symbol, const schedule::Target& target,
               llvm::Module& module);

}  // namespace frit::codegen::cpu
