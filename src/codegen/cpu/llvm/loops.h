/// Counted loops in LLVM IR, and cheap addresses within them. LLVM's own strength reduction took a
/// quarter of a kernel's compile time, and the offsets of a kernel need little of it:
///
///   for i: load(x, (row + i) * 8 + 3)   ->   p = x + row * 8;  for i, j += 8: load(p + j + 3)
#pragma once

#include <llvm/IR/IRBuilder.h>

#include <cstdint>
#include <map>
#include <tuple>
#include <vector>

#include "codegen/ir/ir.h"

namespace frit::codegen::cpu {

class LoopEmitter {
 public:
  /// `values` has the instructions that have been emitted.
  LoopEmitter(llvm::IRBuilder<>& ir, const Kernel& kernel, const std::vector<llvm::Value*>& values)
      : ir_(ir), kernel_(kernel), values_(values) {}

  /// Counts from `begin` while below `end`, and passes the counter to `body`.
  void emit_loop(int id, llvm::Value* begin, llvm::Value* end, llvm::Value* step,
                 llvm::function_ref<void(llvm::Value*)> body);

  /// The address of the element at a scalar `offset` from `base`.
  llvm::Value* address(llvm::Type* element, llvm::Value* base, int offset);

 private:
  struct Loop {
    int id = kNone;
    llvm::BasicBlock* before = nullptr;
    llvm::BasicBlock* header = nullptr;
    llvm::Value* begin = nullptr;
    /// The counter times each factor, itself among them.
    std::map<uint64_t, llvm::PHINode*> multiples = {};
    /// For each element type, base and offset: the address where the counter is zero.
    std::map<std::tuple<llvm::Type*, llvm::Value*, int>, llvm::Value*> origins = {};
  };

  /// Writes what an affine value of the innermost loop is where its counter is zero.
  llvm::Value* at_zero(int id, llvm::IRBuilder<>& outside) const;
  llvm::Value* multiple_of_counter(uint64_t factor);

  llvm::IRBuilder<>& ir_;
  const Kernel& kernel_;
  const std::vector<llvm::Value*>& values_;
  std::vector<Loop> loops_;
};

/// A new block at the end of the function that `ir` is writing.
llvm::BasicBlock* add_block(llvm::IRBuilder<>& ir, const char* name);

}  // namespace frit::codegen::cpu
