#include "codegen/cpu/llvm_memory.h"

#include <llvm/IR/Module.h>

#include <algorithm>

#include "graph/fail.h"

namespace frit::codegen::cpu {
namespace {

/// Mapped files and callers' buffers promise no alignment, and current CPUs charge nothing for it.
constexpr llvm::Align kUnaligned;
constexpr uint64_t kWidestAccessBytes = 512;

bool is_vector(const llvm::Value* value) {
  return value != nullptr && value->getType()->isVectorTy();
}

llvm::Type* vector_of(llvm::Type* element, int lanes) {
  return llvm::FixedVectorType::get(element, lanes);
}

/// Where an inactive load reads instead, which spares it a branch.
llvm::Value* zeros(llvm::IRBuilder<>& ir) {
  llvm::Module& module = *ir.GetInsertBlock()->getModule();
  if (llvm::GlobalVariable* known = module.getNamedGlobal("zeros")) {
    return known;
  }
  llvm::Type* type = llvm::ArrayType::get(ir.getInt8Ty(), kWidestAccessBytes);
  return new llvm::GlobalVariable(module, type, true, llvm::GlobalValue::PrivateLinkage,
                                  llvm::Constant::getNullValue(type), "zeros");
}

/// The lanes that may be active, as far as is known when compiling.
int leading_lanes(const MemoryAccess& access) {
  const auto* count = llvm::dyn_cast_or_null<llvm::ConstantInt>(access.count);
  return count != nullptr ? static_cast<int>(count->getSExtValue()) : access.lanes;
}

bool has_varying_count(const MemoryAccess& access) {
  return access.count != nullptr && !llvm::isa<llvm::ConstantInt>(access.count);
}

llvm::Value* lane_mask(llvm::IRBuilder<>& ir, const MemoryAccess& access) {
  llvm::Value* mask = access.mask != nullptr ? access.mask : ir.getTrue();
  mask = is_vector(mask) ? mask : ir.CreateVectorSplat(access.lanes, mask);
  if (access.count == nullptr) {
    return mask;
  }
  llvm::Value* count = ir.CreateTrunc(access.count, ir.getInt32Ty());
  llvm::Value* numbers = ir.CreateStepVector(vector_of(ir.getInt32Ty(), access.lanes));
  return ir.CreateAnd(ir.CreateICmpSLT(numbers, ir.CreateVectorSplat(access.lanes, count)), mask);
}

llvm::Value* lane_address(llvm::IRBuilder<>& ir, const MemoryAccess& access, int lane) {
  if (is_vector(access.offset)) {
    return ir.CreateGEP(access.element, access.base, ir.CreateExtractElement(access.offset, lane));
  }
  llvm::Value* first = ir.CreateGEP(access.element, access.base, access.offset);
  return lane == 0 ? first : ir.CreateGEP(access.element, first, ir.getInt64(lane * access.stride));
}

llvm::Value* load_lane_by_lane(llvm::IRBuilder<>& ir, const MemoryAccess& access) {
  const bool masked = access.mask != nullptr || has_varying_count(access);
  llvm::Value* mask = masked ? lane_mask(ir, access) : nullptr;
  llvm::Value* result = llvm::Constant::getNullValue(vector_of(access.element, access.lanes));
  for (int lane = 0; lane < leading_lanes(access); ++lane) {
    llvm::Value* address = lane_address(ir, access, lane);
    if (masked) {
      address = ir.CreateSelect(ir.CreateExtractElement(mask, lane), address, zeros(ir));
    }
    result = ir.CreateInsertElement(
        result, ir.CreateAlignedLoad(access.element, address, kUnaligned), lane);
  }
  return result;
}

template <typename Body>
void emit_branch(llvm::IRBuilder<>& ir, llvm::Value* condition, const Body& body) {
  llvm::Function* function = ir.GetInsertBlock()->getParent();
  llvm::BasicBlock* taken = llvm::BasicBlock::Create(ir.getContext(), "store", function);
  llvm::BasicBlock* after = llvm::BasicBlock::Create(ir.getContext(), "stored", function);
  ir.CreateCondBr(condition, taken, after);
  ir.SetInsertPoint(taken);
  body();
  ir.CreateBr(after);
  ir.SetInsertPoint(after);
}

}  // namespace

llvm::Value* pick_lanes(llvm::IRBuilder<>& ir, llvm::Value* vector, int lanes, int first,
                        int step) {
  const auto width =
      static_cast<int>(llvm::cast<llvm::FixedVectorType>(vector->getType())->getNumElements());
  if (lanes == width && first == 0 && step == 1) {
    return vector;
  }
  llvm::SmallVector<int> picks;
  for (int lane = 0; lane < lanes; ++lane) {
    const int source = first + lane * step;
    picks.push_back(source >= 0 && source < width ? source : width);
  }
  return ir.CreateShuffleVector(vector, llvm::Constant::getNullValue(vector->getType()), picks);
}

llvm::Value* emit_load(llvm::IRBuilder<>& ir, const MemoryAccess& access) {
  const bool masked = is_vector(access.mask) || has_varying_count(access);
  // Lanes two apart, or in reverse, are one wider load and a shuffle.
  const bool dense = access.stride == 1 || (!masked && (access.stride == 2 || access.stride == -1));
  if (access.lanes > 1 && (is_vector(access.offset) || !dense)) {
    return load_lane_by_lane(ir, access);
  }
  if (masked) {
    expect(access.lanes > 1, "a scalar load has no count");
    llvm::Type* type = vector_of(access.element, access.lanes);
    return ir.CreateMaskedLoad(type, lane_address(ir, access, 0), kUnaligned, lane_mask(ir, access),
                               llvm::Constant::getNullValue(type));
  }
  const int last = leading_lanes(access) - 1;
  const auto stride = static_cast<int>(access.stride);
  llvm::Value* address = lane_address(ir, access, stride < 0 ? last : 0);
  if (access.mask != nullptr) {
    address = ir.CreateSelect(access.mask, address, zeros(ir));
  }
  if (access.lanes == 1) {
    return ir.CreateAlignedLoad(access.element, address, kUnaligned);
  }
  llvm::Type* span = vector_of(access.element, last * std::abs(stride) + 1);
  return pick_lanes(ir, ir.CreateAlignedLoad(span, address, kUnaligned), access.lanes,
                    stride < 0 ? last : 0, stride);
}

void emit_store(llvm::IRBuilder<>& ir, const MemoryAccess& access, llvm::Value* value) {
  if (access.mask != nullptr && !is_vector(access.mask)) {
    MemoryAccess unmasked = access;
    unmasked.mask = nullptr;
    emit_branch(ir, access.mask, [&] { emit_store(ir, unmasked, value); });
    return;
  }
  const bool dense = !is_vector(access.offset) && access.stride == 1;
  const int lanes = leading_lanes(access);
  if (access.mask == nullptr && !has_varying_count(access)) {
    if (access.lanes == 1 || dense) {
      value = access.lanes == 1 ? value : pick_lanes(ir, value, lanes);
      ir.CreateAlignedStore(value, lane_address(ir, access, 0), kUnaligned);
      return;
    }
    for (int lane = 0; lane < lanes; ++lane) {
      ir.CreateAlignedStore(ir.CreateExtractElement(value, lane), lane_address(ir, access, lane),
                            kUnaligned);
    }
    return;
  }
  llvm::Value* mask = lane_mask(ir, access);
  if (!dense) {
    for (int lane = 0; lane < lanes; ++lane) {
      emit_branch(ir, ir.CreateExtractElement(mask, lane), [&] {
        ir.CreateAlignedStore(ir.CreateExtractElement(value, lane), lane_address(ir, access, lane),
                              kUnaligned);
      });
    }
    return;
  }
  // A masked store is several times slower than a plain one on AMD, so a full vector avoids it.
  llvm::Value* address = lane_address(ir, access, 0);
  llvm::Value* full = access.mask != nullptr
                          ? ir.getFalse()
                          : ir.CreateICmpSGE(access.count, ir.getInt64(access.lanes));
  emit_branch(ir, full, [&] { ir.CreateAlignedStore(value, address, kUnaligned); });
  emit_branch(ir, ir.CreateNot(full),
              [&] { ir.CreateMaskedStore(value, address, kUnaligned, mask); });
}

}  // namespace frit::codegen::cpu
