/// The instructions by which a CPU or a GPU multiplies and adds, as plain data.
#pragma once

#include <array>
#include <cstdint>
#include <string_view>

#include "frit/dtype.h"

namespace frit::schedule {

enum class DotInstruction : uint8_t {
  MultiplyAdd,
  Vpdpbusd,
  Vpdpwssd,
  Pmaddubsw,
  Pmaddwd,
  Sdot,
  Vdpbf16ps
};

/// Each 32-bit lane of an operand is a word of `terms` neighbours along K. The instruction
/// multiplies two words term by term, and adds all the products to the lane's sum. The default is a
/// plain multiply-add, which serves every dtype.
struct MicroKernel {
  DotInstruction instruction = DotInstruction::MultiplyAdd;
  int terms = 1;
  std::array<DType, 2> operands = {};
  DType accumulator = DType::Int32;
  /// Its time in multiply-adds, and the registers that it needs beside its operands.
  double cost = 1;
  int temporaries = 0;
  /// Greater terms in the first operand would saturate.
  int64_t highest_first = INT64_MAX;
};

struct MicroKernelRow {
  /// LLVM's names for the extensions that it needs, with vectors of up to so many bytes.
  std::array<std::string_view, 2> features;
  int vector_bytes = 0;
  MicroKernel kernel;
};

/// The fastest come first.
inline constexpr auto kMicroKernels = [] {
  using enum DType;
  using enum DotInstruction;
  return std::to_array<MicroKernelRow>({
      {{"avx512vnni"}, 64, {Vpdpbusd, 4, {UInt8, Int8}}},
      {{"avxvnni"}, 32, {Vpdpbusd, 4, {UInt8, Int8}}},
      {{"ssse3"}, 64, {Pmaddubsw, 4, {UInt8, Int8}, Int32, 2, 2, 127}},
      {{"avx512vnni"}, 64, {Vpdpwssd, 2, {Int16, Int16}}},
      {{"avxvnni"}, 32, {Vpdpwssd, 2, {Int16, Int16}}},
      {{"sse2"}, 64, {Pmaddwd, 2, {Int16, Int16}, Int32, 1.25, 1}},
      {{"dotprod"}, 16, {Sdot, 4, {Int8, Int8}}},
      // Only AMD has SSE4a, and only there is this faster than two FMAs.
      {{"avx512bf16", "sse4a"}, 64, {Vdpbf16ps, 2, {BFloat16, BFloat16}, Float32}},
  });
}();

/// How a warp holds the 16 by 8 sums of one `mma.sync`, which takes 8 words along K.
///
///   axis       over lanes   over registers
///   rows       lane / 4     2, eight rows apart
///   columns    lane % 4     2 neighbours
///
/// A reduction along the rows leaves its result replicated over their four lanes.
struct Fragment {
  static constexpr int kRows = 16;
  static constexpr int kColumns = 8;
  static constexpr int kWords = 8;
  static constexpr int kRowThreads = 4;
  static constexpr int kLanes = 2;
  static constexpr int kSums = 4;
};

/// A GPU's micro-kernel, from sm_80 on. A word holds `terms` neighbours along K.
struct TensorCore {
  std::string_view instruction;
  int terms = 1;
  std::array<DType, 2> operands = {};
  DType accumulator = DType::Float32;

  /// TF32 keeps ten bits of a float32's fraction.
  bool rounds() const { return operands[0] == DType::Float32; }
};

inline constexpr auto kTensorCores = [] {
  using enum DType;
  return std::to_array<TensorCore>({
      {"m16n8k16.row.col.f32.f16.f16.f32", 2, {Float16, Float16}},
      {"m16n8k16.row.col.f32.bf16.bf16.f32", 2, {BFloat16, BFloat16}},
      {"m16n8k8.row.col.f32.tf32.tf32.f32", 1, {Float32, Float32}},
      {"m16n8k32.row.col.s32.s8.s8.s32", 4, {Int8, Int8}, Int32},
      {"m16n8k32.row.col.s32.u8.s8.s32", 4, {UInt8, Int8}, Int32},
      {"m16n8k32.row.col.s32.s8.u8.s32", 4, {Int8, UInt8}, Int32},
      {"m16n8k32.row.col.s32.u8.u8.s32", 4, {UInt8, UInt8}, Int32},
  });
}();

}  // namespace frit::schedule
