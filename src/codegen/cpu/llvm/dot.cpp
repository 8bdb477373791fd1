#include "codegen/cpu/llvm/dot.h"

#include <llvm/IR/IntrinsicsAArch64.h>
#include <llvm/IR/IntrinsicsX86.h>

#include <algorithm>
#include <array>
#include <bit>

#include "codegen/cpu/llvm/memory.h"

namespace frit::codegen::cpu {
namespace {

using namespace llvm::Intrinsic;

/// For vectors of 16, 32 and 64 bytes.
using Forms = std::array<ID, 3>;
constexpr Forms kVpdpbusd{x86_avx512_vpdpbusd_128, x86_avx512_vpdpbusd_256,
                          x86_avx512_vpdpbusd_512};
constexpr Forms kVpdpwssd{x86_avx512_vpdpwssd_128, x86_avx512_vpdpwssd_256,
                          x86_avx512_vpdpwssd_512};
constexpr Forms kVdpbf16ps{x86_avx512bf16_dpbf16ps_128, x86_avx512bf16_dpbf16ps_256,
                           x86_avx512bf16_dpbf16ps_512};
constexpr Forms kPmaddubsw{x86_ssse3_pmadd_ub_sw_128, x86_avx2_pmadd_ub_sw,
                           x86_avx512_pmaddubs_w_512};
constexpr Forms kPmaddwd{x86_sse2_pmadd_wd, x86_avx2_pmadd_wd, x86_avx512_pmaddw_d_512};

/// The types of the operands differ between versions of LLVM, and so are asked for.
llvm::Value* call(llvm::IRBuilder<>& ir, const Forms& forms, llvm::SmallVector<llvm::Value*, 3> x) {
  const ID id =
      forms[std::countr_zero(x[0]->getType()->getPrimitiveSizeInBits().getFixedValue() / 128)];
  const llvm::FunctionType* type = getType(ir.getContext(), id);
  for (size_t n = 0; n < x.size(); ++n) {
    x[n] = ir.CreateBitCast(x[n], type->getParamType(n));
  }
  return ir.CreateIntrinsic(type->getReturnType(), id, x);
}

llvm::Value* emit_whole(llvm::IRBuilder<>& ir, schedule::DotInstruction instruction,
                        llvm::Value* sum, llvm::Value* first, llvm::Value* second) {
  using enum schedule::DotInstruction;
  switch (instruction) {
    case Vpdpbusd:
      return call(ir, kVpdpbusd, {sum, first, second});
    case Vpdpwssd:
      return call(ir, kVpdpwssd, {sum, first, second});
    case Vdpbf16ps:
      return call(ir, kVdpbf16ps, {sum, first, second});
    case Pmaddubsw:
      first = call(ir, kPmaddubsw, {first, second});
      second = llvm::ConstantInt::get(first->getType(), 1);
      [[fallthrough]];
    case Pmaddwd:
      return ir.CreateAdd(sum, call(ir, kPmaddwd, {first, second}));
    default: {
      llvm::Type* bytes = llvm::FixedVectorType::get(ir.getInt8Ty(), 16);
      return ir.CreateIntrinsic(
          sum->getType(), aarch64_neon_sdot,
          {sum, ir.CreateBitCast(first, bytes), ir.CreateBitCast(second, bytes)});
    }
  }
}

}  // namespace

llvm::Value* emit_dot(llvm::IRBuilder<>& ir, schedule::DotInstruction instruction, llvm::Value* sum,
                      llvm::Value* first, llvm::Value* second) {
  constexpr int kFewestLanes = 4;
  const auto* vector = llvm::dyn_cast<llvm::FixedVectorType>(sum->getType());
  const int lanes = vector == nullptr ? 1 : static_cast<int>(vector->getNumElements());
  const auto widened = [&](llvm::Value* x) {
    return lanes == 1 ? ir.CreateVectorSplat(kFewestLanes, x)
                      : pick_lanes(ir, x, std::max(lanes, kFewestLanes));
  };
  llvm::Value* wide_sum = widened(sum);
  llvm::Value* wide_first = widened(first);
  llvm::Value* result = emit_whole(ir, instruction, wide_sum, wide_first, widened(second));
  return lanes == 1 ? ir.CreateExtractElement(result, uint64_t{0}) : pick_lanes(ir, result, lanes);
}

}  // namespace frit::codegen::cpu
