/// Vector loads and stores in LLVM IR, in the cheapest form that touches only the active lanes.
#pragma once

#include <llvm/IR/IRBuilder.h>

#include <cstdint>

#include "schedule/target.h"

namespace frit::codegen::cpu {

/// See Code::Load. Absent parts are null.
struct MemoryAccess {
  llvm::Type* element = nullptr;
  int lanes = 1;
  llvm::Value* base = nullptr;
  /// One for each lane. Without them, the first lane is at `base` and the others `stride` apart.
  llvm::Value* offsets = nullptr;
  int64_t stride = 1;
  llvm::Value* count = nullptr;
  llvm::Value* mask = nullptr;
  bool is_non_temporal = false;
};

llvm::Value* emit_load(llvm::IRBuilder<>& ir, const schedule::Target& target,
                       const MemoryAccess& access);
void emit_store(llvm::IRBuilder<>& ir, const schedule::Target& target, const MemoryAccess& access,
                llvm::Value* value);

/// `lanes` lanes of `vector`, from `first`. Those past its end are zero.
llvm::Value* pick_lanes(llvm::IRBuilder<>& ir, llvm::Value* vector, int lanes, int first = 0);
llvm::Value* concatenate(llvm::IRBuilder<>& ir, llvm::ArrayRef<llvm::Value*> vectors);
/// Allocated once for the function, wherever `ir` is writing.
llvm::AllocaInst* stack_slot(llvm::IRBuilder<>& ir, llvm::Type* type);

}  // namespace frit::codegen::cpu
