/// The instructions of the micro-kernels.
#pragma once

#include <llvm/IR/IRBuilder.h>

#include "schedule/micro_kernels.h"

namespace frit::codegen::cpu {

/// All three are scalars, or vectors of 32-bit lanes that fit in one register.
llvm::Value* emit_dot(llvm::IRBuilder<>& ir, schedule::DotInstruction instruction, llvm::Value* sum,
                      llvm::Value* first, llvm::Value* second);

}  // namespace frit::codegen::cpu
