#include "codegen/cpu/llvm/memory.h"

#include <llvm/Analysis/VectorUtils.h>
#include <llvm/IR/Module.h>

#include <algorithm>
#include <array>
#include <bit>
#include <utility>

#include "codegen/cpu/llvm/loops.h"

namespace frit::codegen::cpu {
namespace {

/// Mapped files and callers' buffers promise no alignment, and current CPUs charge nothing for it.
constexpr llvm::Align kUnaligned;
/// Up to this stride, loading whole vectors and shuffling them beats loading each lane.
constexpr int kWidestShuffledStride = 4;
/// A run of elements that takes more plain accesses than this is cheaper as one masked access.
constexpr int kMostPieces = 2;

bool is_vector(const llvm::Value* value) {
  return value != nullptr && value->getType()->isVectorTy();
}

int lanes_of(const llvm::Value* vector) {
  return static_cast<int>(llvm::cast<llvm::FixedVectorType>(vector->getType())->getNumElements());
}

/// Emits one access. A count that is known when compiling becomes `leading_`.
class AccessEmitter {
 public:
  AccessEmitter(llvm::IRBuilder<>& ir, const schedule::Target& target, const MemoryAccess& access)
      : ir_(ir),
        access_(access),
        leading_(access.lanes),
        piece_lanes_(static_cast<int>(
            std::min(std::bit_ceil<unsigned>(access.lanes),
                     8 * target.vector_bytes / access.element->getScalarSizeInBits()))),
        has_mask_registers_(target.vector_bytes == 64),
        has_masked_moves_(has_mask_registers_ || (target.vector_bytes == 32 && is_wide())) {
    if (const auto* known = llvm::dyn_cast_or_null<llvm::ConstantInt>(access.count)) {
      leading_ = static_cast<int>(std::clamp<int64_t>(known->getSExtValue(), 0, access.lanes));
      access_.count = nullptr;
    } else if (access.count != nullptr && access.lanes == 1) {
      llvm::Value* counted = ir.CreateICmpSGT(access.count, ir.getInt64(0));
      access_.mask = access.mask != nullptr ? ir.CreateAnd(access.mask, counted) : counted;
      access_.count = nullptr;
    }
  }

  llvm::Value* load() {
    if (access_.lanes == 1) {
      return leading_ == 0 ? llvm::Constant::getNullValue(access_.element)
                           : load_plain(access_.element, or_zeros(access_.mask, address(0)));
    }
    if (leading_ == 0) {
      return zero();
    }
    if (!varies_by_lane()) {
      return load_leading();
    }
    if (is_dense() && has_masked_moves_) {
      // Even with no active lane, a masked load looks for its line and its page.
      llvm::Value* mask = lane_mask();
      llvm::Value* is_active = access_.mask != nullptr ? ir_.CreateOrReduce(mask) : nullptr;
      return masked_load(or_zeros(is_active, address(0)), mask);
    }
    if (!is_dense() || is_vector(access_.mask)) {
      return load_scattered(lane_mask());
    }
    return choose(
        is_full(), [&] { return load_leading(); }, [&] { return load_scattered(lane_mask()); });
  }

  void store(llvm::Value* value) {
    if (leading_ == 0) {
      return;
    }
    if (access_.mask != nullptr && !is_vector(access_.mask)) {
      choose(
          std::exchange(access_.mask, nullptr), [&] { return store(value), nullptr; },
          [] { return nullptr; });
    } else if (access_.lanes == 1) {
      ir_.CreateAlignedStore(value, address(0), kUnaligned);
    } else if (!varies_by_lane() && access_.is_non_temporal && is_dense() &&
               leading_ == access_.lanes) {
      store_non_temporal(value);
    } else if (!varies_by_lane()) {
      store_leading(value);
    } else if (access_.mask != nullptr || (has_mask_registers_ && is_dense())) {
      store_masked(value);
    } else {
      // Without mask registers, a masked store is several times slower than a plain one.
      choose(
          is_full(), [&] { return store_leading(value), nullptr; },
          [&] { return store_masked(value), nullptr; });
    }
  }

 private:
  bool is_wide() const { return access_.element->getScalarSizeInBits() >= 32; }
  bool is_dense() const { return access_.offsets == nullptr && access_.stride == 1; }
  bool varies_by_lane() const { return is_vector(access_.mask) || access_.count != nullptr; }
  llvm::Value* is_full() { return ir_.CreateICmpSGE(access_.count, ir_.getInt64(access_.lanes)); }

  llvm::Type* vector_of(int lanes) const {
    return llvm::FixedVectorType::get(access_.element, lanes);
  }
  llvm::Constant* zero() const { return llvm::Constant::getNullValue(vector_of(access_.lanes)); }

  /// Only an aligned vector can go around the caches.
  void store_non_temporal(llvm::Value* value) {
    const llvm::Align whole(value->getType()->getPrimitiveSizeInBits() / 8);
    llvm::Value* excess =
        ir_.CreateAnd(ir_.CreatePtrToInt(address(0), ir_.getInt64Ty()), whole.value() - 1);
    const auto bypass = [&] {
      llvm::Metadata* one = llvm::ConstantAsMetadata::get(ir_.getInt32(1));
      ir_.CreateAlignedStore(value, address(0), whole)
          ->setMetadata(llvm::LLVMContext::MD_nontemporal,
                        llvm::MDNode::get(ir_.getContext(), one));
      return nullptr;
    };
    choose(ir_.CreateIsNull(excess), bypass, [&] { return store_leading(value), nullptr; });
  }

  llvm::Constant* leading_mask() {
    llvm::SmallVector<llvm::Constant*> bits(access_.lanes, ir_.getFalse());
    std::fill_n(bits.begin(), leading_, ir_.getTrue());
    return llvm::ConstantVector::get(bits);
  }

  llvm::Value* lane_mask() {
    llvm::Value* mask = leading_mask();
    if (access_.count != nullptr) {
      llvm::Value* count = ir_.CreateBinaryIntrinsic(
          llvm::Intrinsic::smin, ir_.getInt64(access_.lanes),
          ir_.CreateBinaryIntrinsic(llvm::Intrinsic::smax, access_.count, ir_.getInt64(0)));
      count = ir_.CreateVectorSplat(access_.lanes, ir_.CreateTrunc(count, ir_.getInt32Ty()));
      mask = ir_.CreateICmpSLT(ir_.CreateStepVector(count->getType()), count);
    }
    if (access_.mask == nullptr) {
      return mask;
    }
    return ir_.CreateAnd(mask, is_vector(access_.mask)
                                   ? access_.mask
                                   : ir_.CreateVectorSplat(access_.lanes, access_.mask));
  }

  llvm::Value* advance(llvm::Value* address, int64_t elements) {
    return elements == 0 ? address
                         : ir_.CreateGEP(access_.element, address, ir_.getInt64(elements));
  }

  llvm::Value* address(int lane) {
    if (access_.offsets != nullptr) {
      return ir_.CreateGEP(access_.element, access_.base,
                           ir_.CreateExtractElement(access_.offsets, lane));
    }
    return advance(access_.base, lane * access_.stride);
  }

  /// A vector of every lane's address.
  llvm::Value* addresses() {
    if (access_.offsets != nullptr) {
      return ir_.CreateGEP(access_.element, access_.base, access_.offsets);
    }
    llvm::SmallVector<llvm::Constant*> steps;
    for (int lane = 0; lane < access_.lanes; ++lane) {
      steps.push_back(ir_.getInt64(lane * access_.stride));
    }
    return ir_.CreateGEP(access_.element, address(0), llvm::ConstantVector::get(steps));
  }

  /// Sends an inactive load to a block of zeros, which spares it a branch.
  llvm::Value* or_zeros(llvm::Value* active, llvm::Value* address) {
    if (active == nullptr) {
      return address;
    }
    llvm::Module& module = *ir_.GetInsertBlock()->getModule();
    const int bytes = access_.lanes * kWidestShuffledStride * static_cast<int>(sizeof(double));
    const std::string name = "zeros" + std::to_string(bytes);
    llvm::GlobalVariable* zeros = module.getNamedGlobal(name);
    if (zeros == nullptr) {
      llvm::Type* type = llvm::ArrayType::get(ir_.getInt8Ty(), bytes);
      zeros = new llvm::GlobalVariable(module, type, true, llvm::GlobalValue::PrivateLinkage,
                                       llvm::Constant::getNullValue(type), name);
    }
    return ir_.CreateSelect(active, address, zeros);
  }

  /// An if and an else, whose callbacks both give a value or both give null.
  llvm::Value* choose(llvm::Value* condition, llvm::function_ref<llvm::Value*()> if_true,
                      llvm::function_ref<llvm::Value*()> if_false) {
    const std::array arms{add_block(ir_, "then"), add_block(ir_, "else")};
    llvm::BasicBlock* after = add_block(ir_, "after");
    ir_.CreateCondBr(condition, arms[0], arms[1]);
    llvm::PHINode* result = nullptr;
    for (llvm::BasicBlock* arm : arms) {
      ir_.SetInsertPoint(arm);
      if (llvm::Value* value = arm == arms[0] ? if_true() : if_false()) {
        result = result != nullptr ? result : llvm::PHINode::Create(value->getType(), 2, "", after);
        result->addIncoming(value, ir_.GetInsertBlock());
      }
      ir_.CreateBr(after);
    }
    ir_.SetInsertPoint(after);
    return result;
  }

  llvm::Value* load_plain(llvm::Type* type, llvm::Value* address) {
    return ir_.CreateAlignedLoad(type, address, kUnaligned);
  }

  /// A masked access is cut into registers here. Left to itself, LLVM 22 can take a register whose
  /// lanes are all known to be inactive for one whose lanes are all active.
  llvm::Value* piece(llvm::Value* whole, int first) {
    return is_vector(whole) ? pick_lanes(ir_, whole, piece_lanes_, first) : advance(whole, first);
  }

  /// `from` is the address of the first lane, or a vector with one for each.
  llvm::Value* masked_load(llvm::Value* from, llvm::Value* mask) {
    llvm::Type* type = vector_of(piece_lanes_);
    llvm::Value* spare = llvm::Constant::getNullValue(type);
    llvm::SmallVector<llvm::Value*> pieces;
    for (int first = 0; first < leading_; first += piece_lanes_) {
      llvm::Value* source = piece(from, first);
      llvm::Value* active = piece(mask, first);
      pieces.push_back(is_vector(from)
                           ? ir_.CreateMaskedGather(type, source, kUnaligned, active, spare)
                           : ir_.CreateMaskedLoad(type, source, kUnaligned, active, spare));
    }
    return pick_lanes(ir_, concatenate(ir_, pieces), access_.lanes);
  }

  void masked_store(llvm::Value* value, llvm::Value* to, llvm::Value* mask) {
    for (int first = 0; first < leading_; first += piece_lanes_) {
      llvm::Value* part = piece(value, first);
      llvm::Value* destination = piece(to, first);
      if (is_vector(to)) {
        ir_.CreateMaskedScatter(part, destination, kUnaligned, piece(mask, first));
      } else {
        ir_.CreateMaskedStore(part, destination, kUnaligned, piece(mask, first));
      }
    }
  }

  /// `leading_` neighbouring elements, then zeros up to the access's lanes.
  llvm::Value* load_run(llvm::Value* first) {
    if (leading_ < access_.lanes && has_masked_moves_ &&
        std::popcount<unsigned>(leading_) > kMostPieces) {
      return masked_load(first, leading_mask());
    }
    return pick_lanes(ir_, load_plain(vector_of(leading_), first), access_.lanes);
  }

  /// Loads the leading lanes, or none under a scalar mask that is clear.
  llvm::Value* load_leading() {
    if (access_.offsets != nullptr || std::abs(access_.stride) > kWidestShuffledStride ||
        access_.stride == 0) {
      return load_scattered(access_.mask != nullptr ? lane_mask() : nullptr);
    }
    const auto step = static_cast<int>(std::abs(access_.stride));
    const int last = leading_ - 1;
    llvm::Value* lowest = or_zeros(access_.mask, address(access_.stride < 0 ? last : 0));
    if (is_dense()) {
      return load_run(lowest);
    }
    // Runs cover the span from end to end. The final one overlaps, so as not to read past it.
    const int span = last * step + 1;
    const auto start_of = [&](int run) { return std::min(run * leading_, span - leading_); };
    llvm::SmallVector<llvm::Value*> runs;
    for (int run = 0; run * leading_ < span; ++run) {
      runs.push_back(load_run(advance(lowest, start_of(run))));
    }
    llvm::SmallVector<int> picks(access_.lanes, leading_);
    for (int lane = 0; lane < leading_; ++lane) {
      const int element = (access_.stride < 0 ? last - lane : lane) * step;
      const int run = element / leading_;
      picks[lane] = run * access_.lanes + element - start_of(run);
    }
    return ir_.CreateShuffleVector(concatenate(ir_, runs), picks);
  }

  bool prefers_gather(const llvm::Value* mask) const {
    return has_mask_registers_ && is_wide() && leading_ > kWidestShuffledStride &&
           (mask != nullptr || access_.offsets != nullptr);
  }

  /// `mask` is null where all the leading lanes are active, as it is for `store_scattered`.
  llvm::Value* load_scattered(llvm::Value* mask) {
    if (prefers_gather(mask)) {
      return masked_load(addresses(), mask != nullptr ? mask : lane_mask());
    }
    llvm::Value* result = zero();
    for (int lane = 0; lane < leading_; ++lane) {
      llvm::Value* active = mask != nullptr ? ir_.CreateExtractElement(mask, lane) : nullptr;
      llvm::Value* element = load_plain(access_.element, or_zeros(active, address(lane)));
      result = ir_.CreateInsertElement(result, element, lane);
    }
    return result;
  }

  void store_leading(llvm::Value* value) {
    if (!is_dense()) {
      store_scattered(value, nullptr);
    } else if (has_mask_registers_ && std::popcount<unsigned>(leading_) > kMostPieces) {
      masked_store(value, address(0), leading_mask());
    } else {
      ir_.CreateAlignedStore(pick_lanes(ir_, value, leading_), address(0), kUnaligned);
    }
  }

  void store_masked(llvm::Value* value) {
    if (is_dense() && has_masked_moves_) {
      masked_store(value, address(0), lane_mask());
    } else {
      store_scattered(value, lane_mask());
    }
  }

  /// An inactive lane is written to the stack, which spares it a branch.
  void store_scattered(llvm::Value* value, llvm::Value* mask) {
    if (mask != nullptr && prefers_gather(mask)) {
      masked_store(value, addresses(), mask);
      return;
    }
    llvm::Value* sink = mask != nullptr ? stack_slot(ir_, access_.element) : nullptr;
    for (int lane = 0; lane < leading_; ++lane) {
      llvm::Value* destination = address(lane);
      if (mask != nullptr) {
        destination = ir_.CreateSelect(ir_.CreateExtractElement(mask, lane), destination, sink);
      }
      ir_.CreateAlignedStore(ir_.CreateExtractElement(value, lane), destination, kUnaligned);
    }
  }

  llvm::IRBuilder<>& ir_;
  MemoryAccess access_;
  int leading_;
  int piece_lanes_;
  /// AVX-512, which masks accesses of any element at no cost, and gathers and scatters.
  bool has_mask_registers_;
  /// That, or AVX2 for elements of 32 bits or more.
  bool has_masked_moves_;
};

}  // namespace

llvm::Value* emit_load(llvm::IRBuilder<>& ir, const schedule::Target& target,
                       const MemoryAccess& access) {
  return AccessEmitter(ir, target, access).load();
}

void emit_store(llvm::IRBuilder<>& ir, const schedule::Target& target, const MemoryAccess& access,
                llvm::Value* value) {
  AccessEmitter(ir, target, access).store(value);
}

llvm::Value* pick_lanes(llvm::IRBuilder<>& ir, llvm::Value* vector, int lanes, int first) {
  const int width = lanes_of(vector);
  if (lanes == width && first == 0) {
    return vector;
  }
  llvm::SmallVector<int> picks;
  for (int lane = 0; lane < lanes; ++lane) {
    picks.push_back(std::min(first + lane, width));
  }
  return ir.CreateShuffleVector(vector, llvm::Constant::getNullValue(vector->getType()), picks);
}

llvm::Value* concatenate(llvm::IRBuilder<>& ir, llvm::ArrayRef<llvm::Value*> vectors) {
  return vectors.size() == 1 ? vectors[0] : llvm::concatenateVectors(ir, vectors);
}

llvm::AllocaInst* stack_slot(llvm::IRBuilder<>& ir, llvm::Type* type) {
  llvm::BasicBlock& entry = ir.GetInsertBlock()->getParent()->getEntryBlock();
  return llvm::IRBuilder<>(&entry, entry.begin()).CreateAlloca(type);
}

}  // namespace frit::codegen::cpu
