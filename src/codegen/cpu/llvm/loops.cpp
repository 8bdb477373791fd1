#include "codegen/cpu/llvm/loops.h"

namespace frit::codegen::cpu {

void LoopEmitter::emit_loop(int id, llvm::Value* begin, llvm::Value* end, llvm::Value* step,
                            llvm::function_ref<void(llvm::Value*)> body) {
  llvm::BasicBlock* header = add_block(ir_, "loop");
  llvm::BasicBlock* after = add_block(ir_, "after");
  loops_.push_back({id, ir_.GetInsertBlock(), header, begin});
  llvm::Value* runs = ir_.CreateICmpSLT(begin, end);
  runs == ir_.getTrue() ? ir_.CreateBr(header) : ir_.CreateCondBr(runs, header, after);
  ir_.SetInsertPoint(header);
  body(multiple_of_counter(1));

  llvm::Value* next_counter = nullptr;
  for (const auto& [factor, multiple] : loops_.back().multiples) {
    llvm::Value* next = ir_.CreateAdd(multiple, ir_.CreateMul(step, ir_.getInt64(factor)));
    multiple->addIncoming(next, ir_.GetInsertBlock());
    next_counter = factor == 1 ? next : next_counter;
  }
  loops_.pop_back();
  ir_.CreateCondBr(ir_.CreateICmpSLT(next_counter, end), header, after);
  after->moveAfter(ir_.GetInsertBlock());
  ir_.SetInsertPoint(after);
}

llvm::Value* LoopEmitter::address(llvm::Type* element, llvm::Value* base, int offset) {
  const auto& [varying, constant, loop, stride] = kernel_.forms[offset];
  if (varying != kNone && varying != offset) {
    return ir_.CreateGEP(element, address(element, base, varying), ir_.getInt64(constant));
  }
  if (stride == 0 || loop != loops_.back().id) {
    return ir_.CreateGEP(element, base, values_[offset]);
  }
  llvm::Value*& origin = loops_.back().origins[{element, base, offset}];
  if (origin == nullptr) {
    llvm::IRBuilder<> outside(loops_.back().before->getTerminator());
    origin = outside.CreateGEP(element, base, at_zero(offset, outside));
  }
  return ir_.CreateGEP(element, origin, multiple_of_counter(stride));
}

llvm::Value* LoopEmitter::at_zero(int id, llvm::IRBuilder<>& outside) const {
  const Instruction& instruction = kernel_.instructions[id];
  if (kernel_.forms[id].loop != loops_.back().id) {
    return values_[id];
  }
  if (instruction.code == Code::Loop) {
    return outside.getInt64(0);
  }
  llvm::Value* a = at_zero(instruction.operands[0], outside);
  llvm::Value* b = at_zero(instruction.operands[1], outside);
  return instruction.code == Code::Add   ? outside.CreateAdd(a, b)
         : instruction.code == Code::Sub ? outside.CreateSub(a, b)
                                         : outside.CreateMul(a, b);
}

llvm::Value* LoopEmitter::multiple_of_counter(uint64_t factor) {
  Loop& loop = loops_.back();
  llvm::PHINode*& multiple = loop.multiples[factor];
  if (multiple == nullptr) {
    llvm::IRBuilder<> outside(loop.before->getTerminator());
    multiple = llvm::IRBuilder<>(loop.header, loop.header->begin()).CreatePHI(ir_.getInt64Ty(), 2);
    multiple->addIncoming(outside.CreateMul(loop.begin, ir_.getInt64(factor)), loop.before);
  }
  return multiple;
}

llvm::BasicBlock* add_block(llvm::IRBuilder<>& ir, const char* name) {
  return llvm::BasicBlock::Create(ir.getContext(), name, ir.GetInsertBlock()->getParent());
}

}  // namespace frit::codegen::cpu
