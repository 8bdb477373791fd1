/// Counted loops in LLVM IR, and cheap addresses within them. LLVM's own strength reduction took a
/// quarter of a kernel's compile time, and the offsets of a kernel need little of it:
///
///   for i: load(x, (row + i) * 8 + 3)   ->   p = x + row * 8;  for i, j += 8: load(p + j + 3)
#pragma once

#include <llvm/ADT/DenseSet.h>
#include <llvm/IR/IRBuilder.h>

#include <cstdint>
#include <map>
#include <optional>
#include <tuple>
#include <vector>

namespace frit::codegen::cpu {

class LoopEmitter {
 public:
  explicit LoopEmitter(llvm::IRBuilder<>& ir) : ir_(ir) {}

  /// Counts from `begin` while below `end`, and passes the counter to `body`.
  void emit_loop(llvm::Value* begin, llvm::Value* end, llvm::Value* step,
                 llvm::function_ref<void(llvm::Value*)> body);

  /// The address of the element at a scalar `offset` from `base`.
  llvm::Value* address(llvm::Type* element, llvm::Value* base, llvm::Value* offset);

 private:
  /// `fixed + factor * counter`, in the innermost loop.
  struct Affine {
    llvm::Value* fixed = nullptr;
    uint64_t factor = 0;
  };

  struct Loop {
    llvm::BasicBlock* before = nullptr;
    llvm::BasicBlock* header = nullptr;
    llvm::Value* begin = nullptr;
    /// What these define does not change in the loop.
    llvm::DenseSet<const llvm::BasicBlock*> earlier_blocks = {};
    /// The counter times each factor, itself among them.
    std::map<uint64_t, llvm::PHINode*> multiples = {};
    /// The address for each element type, base and offset, whose fixed part is a pointer.
    std::map<std::tuple<llvm::Type*, llvm::Value*, llvm::Value*>, std::optional<Affine>> streams =
        {};
  };

  /// Writes the fixed part with `outside`.
  std::optional<Affine> as_affine(llvm::Value* value, llvm::IRBuilder<>& outside);
  llvm::Value* multiple_of_counter(uint64_t factor);

  llvm::IRBuilder<>& ir_;
  std::vector<Loop> loops_;
};

/// A new block at the end of the function that `ir` is writing.
llvm::BasicBlock* add_block(llvm::IRBuilder<>& ir, const char* name);

}  // namespace frit::codegen::cpu
