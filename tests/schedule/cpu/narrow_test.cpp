// Products of narrow operands are exact, take the target's instructions, and keep weights narrow.

#include <frit/frit.h>

#include <algorithm>
#include <cmath>

#include "api/tensor/handle.h"
#include "codegen/cpu/llvm/compile.h"
#include "codegen/executable.h"
#include "runtime/compile/trace.h"
#include "schedule/debug/verify.h"
#include "support/schedules.h"
#include "support/support.h"

namespace frit::test {
namespace {

using schedule::Schedule;
using testing::HasSubstr;
using testing::Not;
using Layer = std::function<Tensor(const Tensor&)>;

constexpr DType kInt = DType::Int32;

/// Over the whole range of the dtype, in memory that frit owns.
Tensor any(const Shape& shape, DType dtype) {
  const Tensor bits = random_input(shape, DType::Int64, {.low = -1e6, .high = 1e6});
  Tensor narrow = is_floating(dtype) ? remainder(bits, 7).to(dtype) : bits.to(dtype);
  eval(narrow);
  return narrow;
}

Tensor integer_product(const Tensor& a, const Tensor& b) { return linear(a.to(kInt), b.to(kInt)); }

/// With what the layer captures as constants.
Schedule frozen(const Layer& layer, const Tensor& like, const std::string& cpu) {
  const Tensor x = placeholder(like.shape(), like.dtype());
  const runtime::Trace trace =
      runtime::make_trace("test", std::array{api::node_of(x)}, std::array{api::node_of(layer(x))});
  return schedule::make_schedule(trace.graph, target_named(cpu), true, schedule::verify);
}

int64_t packed_bytes(const Schedule& schedule) {
  int64_t bytes = 0;
  for (const schedule::ValueInfo& value : schedule.pipeline.values()) {
    bytes += value.is_packed() ? value.bytes().value() : 0;
  }
  return bytes;
}

std::string assembly_of(const Schedule& schedule) {
  std::string text;
  for (const codegen::Launch& launch : codegen::generate(schedule).launches) {
    text += codegen::cpu::compile(launch.kernel, "kernel", schedule.target,
                                  codegen::cpu::Format::Assembly);
  }
  return text;
}

/// Checks the layer against the reference, and then with its weights as constants.
void expect_exact(const Layer& layer, const Tensor& x) {
  const Tensor y = layer(x);
  EXPECT_THAT(y, MatchesReference());
  EXPECT_THAT(compile(layer)(x), IsIdenticalTo(y));
}

TEST(IntegerProduct, IsExactForEachPairOfTypesAndAnyRows) {
  for (const auto& [left, right] : {std::pair(DType::Int8, DType::Int8),
                                    {DType::UInt8, DType::Int8},
                                    {DType::UInt8, DType::UInt8},
                                    {DType::Int16, DType::Int8}}) {
    for (const auto& [rows, k] : {std::pair(1, 256), {8, 1024}, {31, 77}}) {
      const Tensor w = any({50, k}, right);
      expect_exact([&](const Tensor& x) { return integer_product(x, w); }, any({rows, k}, left));
    }
  }
}

TEST(IntegerProduct, DoesNotSaturateAtTheEndsOfTheRange) {
  const auto filled = [](int64_t rows, int value, DType dtype) {
    Tensor x = contiguous(full({rows, 64}, value, dtype));
    eval(x);
    return x;
  };
  for (const int rows : {1, 16}) {
    EXPECT_THAT(
        max(integer_product(filled(rows, 255, DType::UInt8), filled(32, -128, DType::Int8))),
        HasValues({-64 * 255 * 128}));
    EXPECT_THAT(
        min(integer_product(filled(rows, -128, DType::Int8), filled(32, -128, DType::Int8))),
        HasValues({64 * 128 * 128}));
  }
}

TEST(IntegerProduct, TakesZeroPointsOutOfTheSum) {
  const Tensor w = any({48, 64}, DType::UInt8);
  const Tensor zeros = any({48, 1}, DType::UInt8);
  const Layer layer = [&](const Tensor& x) {
    return linear(x.to(kInt) - narrow(x, 1, 0, 1).to(kInt), w.to(kInt) - zeros.to(kInt));
  };
  expect_exact(layer, any({20, 64}, DType::UInt8));
  EXPECT_THAT(assembly_of(frozen(layer, any({20, 64}, DType::UInt8), "icelake-server")),
              HasSubstr("vpdpbusd"));
}

TEST(IntegerProduct, AZeroPointMayComeFromTheOperandItself) {
  const Tensor w = any({600, 64}, DType::Int8);
  const Layer layer = [&](const Tensor& x) {
    const Tensor codes = (tanh(x - 3) * 127).to(DType::Int8).to(kInt);
    return linear(codes - narrow(codes, 1, 0, 1), w.to(kInt));
  };
  expect_exact(layer, any({300, 64}, DType::Float32));
}

TEST(IntegerProduct, ReadsItsOperandsBeforeTheyAreOverwritten) {
  const Tensor x = placeholder({16, 2, 32}, DType::Int8);
  const Tensor zero = placeholder({16, 1, 1}, DType::Int8);
  const Tensor w = any({32, 2, 32}, DType::Int8).to(kInt);
  const Tensor sums = einsum("mbk,nbk->mnb", {x.to(kInt) - zero.to(kInt), w});
  const Tensor flipped = ~x;
  const Tensor raised = zero + 1;
  const Tensor y = sum(sums.to(DType::Float32) * (max(flipped) + max(raised)), -1);
  const Program program(
      {.inputs = {{x}, {zero}}, .outputs = {{y}}, .stores = {{x, flipped}, {zero, raised}}});
  std::vector<int8_t> codes(16 * 64, -3);
  std::vector<int8_t> zeros(16, -4);
  std::vector<float> result(16 * 32);
  program.run(std::array<void*, 2>{codes.data(), zeros.data()},
              std::array<void*, 1>{result.data()});
  EXPECT_THAT(tensor(result, {16, 32}),
              IsIdenticalTo(expand(-sum(w, {1, 2}).to(DType::Float32), {16, 32})));
}

TEST(IntegerProduct, ConvolvesPaddedImages) {
  const Tensor w = any({24, 16, 3, 3}, DType::Int8);
  const Layer layer = [&](const Tensor& x) { return conv2d(x.to(kInt) - 3, w.to(kInt), {}, 1, 1); };
  expect_exact(layer, any({2, 16, 9, 11}, DType::UInt8));
  EXPECT_THAT(assembly_of(frozen(layer, any({2, 16, 9, 11}, DType::UInt8), "icelake-server")),
              HasSubstr("vpdpbusd"));
}

TEST(IntegerProduct, TakesTheBestInstructionThatCannotSaturate) {
  const Tensor w = any({64, 128}, DType::Int8);
  const auto code = [&](const Tensor& weights, const std::string& cpu) {
    return assembly_of(frozen([&](const Tensor& x) { return integer_product(x, weights & 15); },
                              any({32, 128}, DType::Int8), cpu));
  };
  const auto full_range = [&](const std::string& cpu) {
    return assembly_of(frozen([&](const Tensor& x) { return integer_product(x, w); },
                              any({32, 128}, DType::Int8), cpu));
  };
  EXPECT_THAT(full_range("icelake-server"), testing::ContainsRegex("vpdpbusd[^\n]*zmm"));
  EXPECT_THAT(full_range("alderlake"), testing::ContainsRegex("vpdpbusd[^\n]*ymm"));
  EXPECT_THAT(full_range("x86-64-v3"), AllOf(HasSubstr("vpmaddwd"), Not(HasSubstr("vpmaddubsw"))));
  EXPECT_THAT(code(w, "x86-64-v3"), HasSubstr("vpmaddubsw"));
  EXPECT_THAT(full_range("neoverse-n1"), HasSubstr("sdot"));
  EXPECT_THAT(full_range("cortex-a72"), Not(HasSubstr("sdot")));
}

TEST(NarrowWeights, StayNarrowHoweverTheyAreUnpacked) {
  const Tensor bytes = any({64, 8, 16}, DType::UInt8);
  const Tensor words = any({64, 8, 4, 1}, kInt);
  const Tensor scales = any({64, 8, 1}, DType::Float16);
  const std::vector<std::function<Tensor()>> spellings{
      [&] { return concat({bytes & 15, bytes >> 4}, -1); },
      [&] { return stack({remainder(bytes, 16), floor_divide(bytes, 16)}, -1); },
      [&] {
        return concat({(bytes & 15).to(DType::Float32), (bytes >> 4).to(DType::Float32)}, -1);
      },
      [&] { return (words >> arange(0, 32, 4).to(kInt)) & 15; }};
  for (const auto& codes : spellings) {
    const Layer layer = [&](const Tensor& x) {
      return linear(x, flatten((reshape(codes(), {64, 8, 32}).to(DType::Float32) - 8) * scales, 1));
    };
    for (const int rows : {1, 8, 40}) {
      const Tensor x = any({rows, 256}, DType::Float32);
      expect_exact(layer, x);
      EXPECT_EQ(packed_bytes(frozen(layer, x, "x86-64-v4")), 64 * 8 * (16 + 2));
      EXPECT_LT(temporary_bytes(schedule_of({layer(x)})), 64 * 256 * sizeof(float));
    }
  }
}

TEST(NarrowWeights, BlocksAreScaledInRegistersAndKeepTheirBits) {
  const Tensor bytes = any({40, 6, 32}, DType::UInt8);
  const Tensor scales = any({40, 6}, DType::Float16);
  for (const int bits : {2, 4, 5, 6, 8}) {
    const Layer layer = [&](const Tensor& x) {
      const Tensor codes = (bytes & ((1 << bits) - 1)).to(kInt) - (1 << (bits - 1));
      return sum(einsum("mbk,nbk->mnb", {x.to(kInt), codes}).to(DType::Float32) * scales, -1);
    };
    for (const int rows : {1, 21}) {
      const Tensor x = any({rows, 6, 32}, DType::Int8);
      expect_exact(layer, x);
      const Schedule schedule = frozen(layer, x, "icelake-server");
      EXPECT_EQ(packed_bytes(schedule), 48 * 6 * (4 * bits + 2));
      EXPECT_EQ(
          std::ranges::count_if(schedule.pipeline.stages(), &schedule::LoopNest::has_block_scales),
          1);
    }
  }
}

TEST(BFloat16Product, CountsSubnormalOperands) {
  const auto filled = [](double value) {
    Tensor x = contiguous(full({48, 64}, value, DType::BFloat16));
    eval(x);
    return x;
  };
  const Tensor tiny = filled(0x1p-130);
  const Tensor huge = filled(0x1p124);
  EXPECT_THAT(min(linear(tiny, huge)), HasValues({1}));
  EXPECT_THAT(min(compile([&](const Tensor& x) { return linear(x, tiny); })(huge)), HasValues({1}));
  const Layer layer = [w = any({48, 64}, DType::BFloat16)](const Tensor& x) {
    return linear(x, w);
  };
  expect_exact(layer, any({50, 64}, DType::BFloat16));
  EXPECT_THAT(assembly_of(frozen(layer, huge, "znver4")), HasSubstr("vdpbf16ps"));
}

}  // namespace
}  // namespace frit::test
