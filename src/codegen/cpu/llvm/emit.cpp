#include "codegen/cpu/llvm/emit.h"

#include <llvm/IR/Dominators.h>
#include <llvm/IR/IRBuilder.h>
#include <llvm/IR/Module.h>
#include <llvm/Transforms/Utils/PromoteMemToReg.h>

#include "codegen/cpu/llvm/compile.h"
#include "codegen/cpu/llvm/dot.h"
#include "codegen/cpu/llvm/loops.h"
#include "codegen/cpu/llvm/memory.h"
#include "graph/ir/fail.h"
#include "graph/ir/op.h"

namespace frit::codegen::cpu {
namespace {

using Operands = llvm::SmallVector<llvm::Value*, 4>;

/// Such as Sleef_expd4_u10avx2. The variant must be the target's: it fixes the vector's width.
std::string sleef_name(graph::Op op, DType dtype, const schedule::Target& target) {
  const char* accuracy = op == graph::Op::Fmod ? "" : op == graph::Op::Erfc ? "u15" : "u10";
  return fmt::format("Sleef_{}{}{}_{}{}", graph::info(op).name, dtype == DType::Float32 ? 'f' : 'd',
                     target.vector_bytes / size_of(dtype), accuracy, target.sleef_variant);
}

class Emitter {
 public:
  Emitter(const Kernel& kernel, const schedule::Target& target, llvm::Module& module)
      : kernel_(kernel),
        target_(target),
        module_(module),
        ir_(module.getContext()),
        values_(kernel.instructions.size()) {}

  void emit_function(const std::string& symbol) {
    auto* type = llvm::FunctionType::get(
        ir_.getVoidTy(), {ir_.getPtrTy(), ir_.getPtrTy(), ir_.getInt64Ty(), ir_.getInt64Ty()},
        false);
    function_ = llvm::Function::Create(type, llvm::Function::ExternalLinkage, symbol, module_);
    function_->setDoesNotThrow();
    const std::string width = std::to_string(target_.vector_bytes * 8);
    function_->addFnAttr("prefer-vector-width", width);
    function_->addFnAttr("min-legal-vector-width", width);
    ir_.SetInsertPoint(llvm::BasicBlock::Create(ir_.getContext(), "entry", function_));
    for (const BufferDeclaration& buffer : kernel_.buffers) {
      llvm::Value* base = function_->getArg(1);
      if (buffer.argument != BufferDeclaration::kScratch) {
        base = ir_.CreateLoad(
            ir_.getPtrTy(),
            ir_.CreateConstGEP1_64(ir_.getPtrTy(), function_->getArg(0), buffer.argument));
      }
      if (buffer.offset_buffer != kNone) {
        base = ir_.CreatePtrAdd(base,
                                ir_.CreateLoad(ir_.getInt64Ty(), buffers_[buffer.offset_buffer]));
      }
      buffers_.push_back(ir_.CreateConstGEP1_64(ir_.getInt8Ty(), base, buffer.byte_offset));
    }
    emit_region(0);
    if (needs_fence_) {
      ir_.CreateFence(llvm::AtomicOrdering::SequentiallyConsistent);
    }
    ir_.CreateRetVoid();
    llvm::DominatorTree dominators(*function_);
    llvm::PromoteMemToReg(variables_, dominators);
    remove_unused();
  }

 private:
  /// Such as the arithmetic of offsets that became addresses in a cheaper way.
  void remove_unused() {
    for (llvm::BasicBlock& block : llvm::reverse(*function_)) {
      for (llvm::Instruction& instruction : llvm::make_early_inc_range(llvm::reverse(block))) {
        if (instruction.use_empty() && !instruction.isTerminator() &&
            !instruction.mayHaveSideEffects()) {
          instruction.eraseFromParent();
        }
      }
    }
  }

  static llvm::Type* with_lanes(llvm::Type* element, int lanes) {
    return lanes == 1 ? element : llvm::FixedVectorType::get(element, lanes);
  }

  llvm::Type* type_of(Type type) {
    llvm::Type* element = type.dtype == DType::Float32   ? ir_.getFloatTy()
                          : type.dtype == DType::Float64 ? ir_.getDoubleTy()
                          : type.dtype == DType::Bool    ? ir_.getInt1Ty()
                                                         : ir_.getIntNTy(8 * size_of(type.dtype));
    return with_lanes(element, type.lanes);
  }

  llvm::Value* as_vector(llvm::Value* value) {
    return value->getType()->isVectorTy() ? value : ir_.CreateVectorSplat(1, value);
  }

  DType operand_dtype(const Instruction& instruction) const {
    return kernel_.instructions[instruction.operands[0]].type.dtype;
  }

  void emit_region(int64_t region) {
    for (const int id : kernel_.regions[region]) {
      const Instruction& instruction = kernel_.instructions[id];
      Operands x;
      for (const int operand : instruction.operands) {
        x.push_back(operand == kNone ? nullptr : values_[operand]);
      }
      if (is_control(instruction.code)) {
        emit_control(id, x);
      } else {
        values_[id] =
            is_pure(instruction.code) ? emit_pure(instruction, x) : emit_effect(instruction, x);
      }
    }
  }

  void emit_control(int id, const Operands& x) {
    const Instruction& instruction = kernel_.instructions[id];
    if (instruction.code == Code::Loop) {
      loops_.emit_loop(id, x[0], x[1], x[2], [&](llvm::Value* counter) {
        values_[id] = counter;
        emit_region(instruction.immediate);
      });
      return;
    }
    const bool repeats = instruction.code == Code::While;
    if (!repeats && x[0] == ir_.getTrue()) {
      emit_region(instruction.immediate);
      return;
    }
    llvm::BasicBlock* body = add_block(ir_, repeats ? "repeat" : "then");
    llvm::BasicBlock* after = add_block(ir_, "after");
    repeats ? ir_.CreateBr(body) : ir_.CreateCondBr(x[0], body, after);
    ir_.SetInsertPoint(body);
    emit_region(instruction.immediate);
    repeats ? ir_.CreateCondBr(ir_.CreateLoad(ir_.getInt1Ty(), x[0]), body, after)
            : ir_.CreateBr(after);
    after->moveAfter(ir_.GetInsertBlock());
    ir_.SetInsertPoint(after);
  }

  llvm::Value* emit_effect(const Instruction& instruction, const Operands& x) {
    switch (instruction.code) {
      case Code::Load:
      case Code::Store:
        return emit_access(instruction, x);
      case Code::Prefetch:
        return ir_.CreateIntrinsic(
            ir_.getVoidTy(), llvm::Intrinsic::prefetch,
            {loops_.address(ir_.getInt8Ty(), buffers_[instruction.immediate],
                            instruction.operands[0]),
             ir_.getInt32(0),
             ir_.getInt32(target_.has_distant_shared_cache || x[1] == ir_.getTrue() ? 3 : 2),
             ir_.getInt32(1)});
      case Code::SortKeys:
        return call(kSortSymbol, ir_.getVoidTy(),
                    {buffers_[instruction.immediate], x[0], x[1], x[2]});
      case Code::Variable:
        variables_.push_back(stack_slot(ir_, x[0]->getType()));
        ir_.CreateStore(x[0], variables_.back());
        return variables_.back();
      case Code::Read:
        return ir_.CreateLoad(type_of(instruction.type), x[0]);
      default:
        return ir_.CreateStore(x[1], x[0]);
    }
  }

  llvm::Value* emit_access(const Instruction& instruction, const Operands& x) {
    const auto [dtype, lanes] = instruction.type;
    const DType stored = dtype == DType::Bool ? DType::UInt8 : dtype;
    llvm::Value* count = x[x.size() - 2];
    llvm::Value* base = buffers_[instruction.immediate];
    const bool per_lane = x[0]->getType()->isVectorTy();
    const MemoryAccess access{
        .element = type_of({stored}),
        .lanes = lanes,
        .base = per_lane ? base : loops_.address(type_of({stored}), base, instruction.operands[0]),
        .offsets = per_lane ? x[0] : nullptr,
        .stride = instruction.list[0],
        .count = count != nullptr ? ir_.CreateSExt(count, ir_.getInt64Ty()) : nullptr,
        .mask = x.back(),
        .is_non_temporal = instruction.list.size() > 1};
    needs_fence_ |= access.is_non_temporal;
    if (instruction.code == Code::Store) {
      emit_store(ir_, target_, access, ir_.CreateZExtOrBitCast(x[1], type_of({stored, lanes})));
      return nullptr;
    }
    llvm::Value* loaded = emit_load(ir_, target_, access);
    return dtype == DType::Bool ? ir_.CreateIsNotNull(loaded) : loaded;
  }

  llvm::Value* call(const std::string& name, llvm::Type* result, const Operands& arguments) {
    llvm::SmallVector<llvm::Type*> types;
    for (const llvm::Value* argument : arguments) {
      types.push_back(argument->getType());
    }
    return ir_.CreateCall(
        module_.getOrInsertFunction(name, llvm::FunctionType::get(result, types, false)),
        arguments);
  }

  /// A scalar goes through the vector function too, so that it gets the same bits.
  llvm::Value* emit_library(const Instruction& instruction, const Operands& x) {
    const auto [dtype, lanes] = instruction.type;
    const auto width = static_cast<int>(target_.vector_bytes / size_of(dtype));
    const std::string name =
        sleef_name(static_cast<graph::Op>(instruction.immediate), dtype, target_);
    Operands pieces;
    for (int first = 0; first < lanes; first += width) {
      Operands arguments;
      for (llvm::Value* operand : x) {
        arguments.push_back(lanes == 1 ? ir_.CreateVectorSplat(width, operand)
                                       : pick_lanes(ir_, operand, width, first));
      }
      pieces.push_back(call(name, type_of({dtype, width}), arguments));
    }
    llvm::Value* whole = concatenate(ir_, pieces);
    return lanes == 1 ? ir_.CreateExtractElement(whole, uint64_t{0})
                      : pick_lanes(ir_, whole, lanes);
  }

  llvm::Value* emit_pure(const Instruction& instruction, const Operands& x) {
    llvm::Type* type = type_of(instruction.type);
    const int lanes = instruction.type.lanes;
    switch (instruction.code) {
      case Code::Constant: {
        llvm::Type* bits = with_lanes(ir_.getIntNTy(type->getScalarSizeInBits()), lanes);
        return ir_.CreateBitCast(llvm::ConstantInt::get(bits, instruction.immediate), type);
      }
      case Code::Lanes:
        return lanes == 1 ? llvm::Constant::getNullValue(type) : ir_.CreateStepVector(type);
      case Code::FirstTask:
        return function_->getArg(2);
      case Code::EndTask:
        return function_->getArg(3);
      case Code::Select:
        return ir_.CreateSelect(x[0], x[1], x[2]);
      case Code::Convert:
        return emit_conversion(operand_dtype(instruction), instruction.type, x[0]);
      case Code::ZeroExtend:
        return ir_.CreateZExt(x[0], type);
      case Code::Bitcast:
        return ir_.CreateBitCast(x[0], type);
      case Code::HalfToFloat:
        return ir_.CreateFPExt(ir_.CreateBitCast(x[0], with_lanes(ir_.getHalfTy(), lanes)), type);
      case Code::FloatToHalf:
        return ir_.CreateBitCast(ir_.CreateFPTrunc(x[0], with_lanes(ir_.getHalfTy(), lanes)), type);
      case Code::Dot:
        return emit_dot(ir_, static_cast<schedule::DotInstruction>(instruction.immediate), x[0],
                        x[1], x[2]);
      case Code::Broadcast:
        return ir_.CreateVectorSplat(lanes, x[0]);
      case Code::Shuffle: {
        const llvm::SmallVector<int> picks(instruction.list.begin(), instruction.list.end());
        llvm::Value* picked = ir_.CreateShuffleVector(as_vector(x[0]), as_vector(x[1]), picks);
        return lanes == 1 ? ir_.CreateExtractElement(picked, uint64_t{0}) : picked;
      }
      case Code::AnyLane:
        return ir_.CreateOrReduce(x[0]);
      case Code::Library:
        return emit_library(instruction, x);
      default:
        return is_floating(operand_dtype(instruction))
                   ? emit_floating(instruction.code, x)
                   : emit_integer(instruction.code,
                                  graph::is_signed_integer(operand_dtype(instruction)), x);
    }
  }

  llvm::Value* emit_conversion(DType from, Type to, llvm::Value* x) {
    const auto code = llvm::CastInst::getCastOpcode(x, graph::is_signed_integer(from), type_of(to),
                                                    graph::is_signed_integer(to.dtype));
    llvm::Value* converted = ir_.CreateCast(code, x, type_of(to));
    // Out of range, LLVM's result is poison, which would taint whatever tests it afterwards.
    return is_floating(from) && !is_floating(to.dtype) ? ir_.CreateFreeze(converted) : converted;
  }

  llvm::Value* emit_floating(Code code, const Operands& x) {
    const auto intrinsic = [&](llvm::Intrinsic::ID id) {
      return ir_.CreateIntrinsic(x[0]->getType(), id, x);
    };
    switch (code) {
      case Code::Add:
        return ir_.CreateFAdd(x[0], x[1]);
      case Code::Sub:
        return ir_.CreateFSub(x[0], x[1]);
      case Code::Mul:
        return ir_.CreateFMul(x[0], x[1]);
      case Code::Div:
        // LLVM takes a lane that is known to be zero in both operands for zero in the quotient, and
        // drops the select that masks it. The fence hides that, and is no instruction.
        return ir_.CreateArithmeticFence(ir_.CreateFDiv(x[0], x[1]), x[0]->getType());
      case Code::Fma:
        return target_.has_fma ? intrinsic(llvm::Intrinsic::fma)
                               : ir_.CreateFAdd(ir_.CreateFMul(x[0], x[1]), x[2]);
      case Code::Neg:
        return ir_.CreateFNeg(x[0]);
      case Code::Abs:
        return intrinsic(llvm::Intrinsic::fabs);
      case Code::Sqrt:
        return intrinsic(llvm::Intrinsic::sqrt);
      case Code::Floor:
        return intrinsic(llvm::Intrinsic::floor);
      case Code::Ceil:
        return intrinsic(llvm::Intrinsic::ceil);
      case Code::Trunc:
        return intrinsic(llvm::Intrinsic::trunc);
      case Code::Round:
        return intrinsic(llvm::Intrinsic::rint);
      case Code::Min:
        return ir_.CreateSelect(ir_.CreateFCmpOLT(x[0], x[1]), x[0], x[1]);
      case Code::Max:
        return ir_.CreateSelect(ir_.CreateFCmpOGT(x[0], x[1]), x[0], x[1]);
      case Code::Equal:
        return ir_.CreateFCmpOEQ(x[0], x[1]);
      case Code::NotEqual:
        return ir_.CreateFCmpUNE(x[0], x[1]);
      case Code::Less:
        return ir_.CreateFCmpOLT(x[0], x[1]);
      case Code::LessEqual:
        return ir_.CreateFCmpOLE(x[0], x[1]);
      default:
        internal_error(fmt::format("{} does not take floats", name_of(code)));
    }
  }

  llvm::Value* emit_integer(Code code, bool is_signed, const Operands& x) {
    switch (code) {
      case Code::Add:
        return ir_.CreateAdd(x[0], x[1]);
      case Code::Sub:
        return ir_.CreateSub(x[0], x[1]);
      case Code::Mul:
        return ir_.CreateMul(x[0], x[1]);
      case Code::Div:
        return is_signed ? ir_.CreateSDiv(x[0], x[1]) : ir_.CreateUDiv(x[0], x[1]);
      case Code::Rem:
        return is_signed ? ir_.CreateSRem(x[0], x[1]) : ir_.CreateURem(x[0], x[1]);
      case Code::Fma:
        return ir_.CreateAdd(ir_.CreateMul(x[0], x[1]), x[2]);
      case Code::Neg:
        return ir_.CreateNeg(x[0]);
      case Code::Min:
        return ir_.CreateBinaryIntrinsic(is_signed ? llvm::Intrinsic::smin : llvm::Intrinsic::umin,
                                         x[0], x[1]);
      case Code::Max:
        return ir_.CreateBinaryIntrinsic(is_signed ? llvm::Intrinsic::smax : llvm::Intrinsic::umax,
                                         x[0], x[1]);
      case Code::And:
        return ir_.CreateAnd(x[0], x[1]);
      case Code::Or:
        return ir_.CreateOr(x[0], x[1]);
      case Code::Xor:
        return ir_.CreateXor(x[0], x[1]);
      case Code::ShiftLeft:
        return ir_.CreateShl(x[0], x[1]);
      case Code::ShiftRight:
        return is_signed ? ir_.CreateAShr(x[0], x[1]) : ir_.CreateLShr(x[0], x[1]);
      case Code::ShiftRightLogical:
        return ir_.CreateLShr(x[0], x[1]);
      case Code::Equal:
        return ir_.CreateICmpEQ(x[0], x[1]);
      case Code::NotEqual:
        return ir_.CreateICmpNE(x[0], x[1]);
      case Code::Less:
        return is_signed ? ir_.CreateICmpSLT(x[0], x[1]) : ir_.CreateICmpULT(x[0], x[1]);
      case Code::LessEqual:
        return is_signed ? ir_.CreateICmpSLE(x[0], x[1]) : ir_.CreateICmpULE(x[0], x[1]);
      default:
        internal_error(fmt::format("{} does not take integers", name_of(code)));
    }
  }

  const Kernel& kernel_;
  const schedule::Target& target_;
  llvm::Module& module_;
  llvm::IRBuilder<> ir_;
  llvm::Function* function_ = nullptr;
  std::vector<llvm::Value*> values_;
  LoopEmitter loops_{ir_, kernel_, values_};
  std::vector<llvm::Value*> buffers_;
  std::vector<llvm::AllocaInst*> variables_;
  /// Non-temporal stores are not ordered with the others.
  bool needs_fence_ = false;
};

}  // namespace

void emit_llvm(const Kernel& kernel, const std::string& symbol, const schedule::Target& target,
               llvm::Module& module) {
  Emitter(kernel, target, module).emit_function(symbol);
}

}  // namespace frit::codegen::cpu
