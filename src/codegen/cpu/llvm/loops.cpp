#include "codegen/cpu/llvm/loops.h"

#include <llvm/IR/PatternMatch.h>

namespace frit::codegen::cpu {

namespace pattern = llvm::PatternMatch;

void LoopEmitter::emit_loop(llvm::Value* begin, llvm::Value* end, llvm::Value* step,
                            llvm::function_ref<void(llvm::Value*)> body) {
  Loop loop{.before = ir_.GetInsertBlock(), .begin = begin};
  for (const llvm::BasicBlock& block : *loop.before->getParent()) {
    loop.earlier_blocks.insert(&block);
  }
  llvm::BasicBlock* header = loop.header = add_block(ir_, "loop");
  llvm::BasicBlock* after = add_block(ir_, "after");
  llvm::Value* runs = ir_.CreateICmpSLT(begin, end);
  runs == ir_.getTrue() ? ir_.CreateBr(header) : ir_.CreateCondBr(runs, header, after);
  ir_.SetInsertPoint(header);
  loops_.push_back(std::move(loop));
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

llvm::Value* LoopEmitter::address(llvm::Type* element, llvm::Value* base, llvm::Value* offset) {
  if (!offset->getType()->isIntegerTy(64)) {
    return ir_.CreateGEP(element, base, offset);
  }
  llvm::Value* varying = nullptr;
  llvm::ConstantInt* displacement = nullptr;
  if (match(offset,
            pattern::m_Add(pattern::m_Value(varying), pattern::m_ConstantInt(displacement)))) {
    return ir_.CreateGEP(element, address(element, base, varying), displacement);
  }
  if (loops_.empty()) {
    return ir_.CreateGEP(element, base, offset);
  }
  const auto [entry, is_new] = loops_.back().streams.try_emplace({element, base, offset});
  std::optional<Affine>& stream = entry->second;
  if (is_new) {
    llvm::IRBuilder<> outside(loops_.back().before->getTerminator());
    stream = as_affine(offset, outside);
    if (stream) {
      stream->fixed = outside.CreateGEP(element, base, stream->fixed);
    }
  }
  if (!stream || stream->factor == 0) {
    return ir_.CreateGEP(element, base, offset);
  }
  return ir_.CreateGEP(element, stream->fixed, multiple_of_counter(stream->factor));
}

std::optional<LoopEmitter::Affine> LoopEmitter::as_affine(llvm::Value* value,
                                                          llvm::IRBuilder<>& outside) {
  const Loop& loop = loops_.back();
  const auto* instruction = llvm::dyn_cast<llvm::Instruction>(value);
  if (instruction == nullptr || loop.earlier_blocks.contains(instruction->getParent())) {
    return Affine{value, 0};
  }
  if (value == loop.multiples.at(1)) {
    return Affine{outside.getInt64(0), 1};
  }
  const unsigned code = instruction->getOpcode();
  const auto* scale = code == llvm::Instruction::Mul
                          ? llvm::dyn_cast<llvm::ConstantInt>(instruction->getOperand(1))
                          : nullptr;
  if (code != llvm::Instruction::Add && code != llvm::Instruction::Sub && scale == nullptr) {
    return std::nullopt;
  }
  const std::optional<Affine> a = as_affine(instruction->getOperand(0), outside);
  const std::optional<Affine> b = a ? as_affine(instruction->getOperand(1), outside) : a;
  if (!b) {
    return std::nullopt;
  }
  return Affine{
      outside.CreateBinOp(static_cast<llvm::Instruction::BinaryOps>(code), a->fixed, b->fixed),
      scale != nullptr                 ? a->factor * scale->getZExtValue()
      : code == llvm::Instruction::Add ? a->factor + b->factor
                                       : a->factor - b->factor};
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
