// Kernels compile to vector instructions for each target, whether or not the host can run it.

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <array>
#include <regex>

#include "codegen/cpu/llvm/compile.h"
#include "codegen/executable.h"
#include "codegen/harness.h"
#include "codegen/math/elementwise.h"
#include "frit/frit.h"
#include "support/schedules.h"

namespace frit::test {
namespace {

using codegen::Builder;
using codegen::Value;
using graph::Op;
using testing::ContainsRegex;
using testing::HasSubstr;
using testing::Not;

/// Regular expressions for what each target's assembly should hold.
struct InstructionSet {
  const char* name;
  const char* cpu;
  int lanes;
  const char* multiply_add;
  const char* round;
  const char* to_float16;
  const char* float64_exp;
};

constexpr std::array kInstructionSets{
    InstructionSet{"Sse", "x86-64-v2", 4, "mulps\t[^\n]*xmm", "roundps", "psrld|psrad",
                   "Sleef_expd2_u10sse2"},
    InstructionSet{"Avx2", "x86-64-v3", 8, "vfmadd[0-9]+ps\t[^\n]*ymm", "vroundps[^\n]*ymm",
                   "vcvtps2ph[^\n]*ymm", "Sleef_expd4_u10avx2"},
    InstructionSet{"Avx512", "skylake-avx512", 16, "vfmadd[0-9]+ps\t[^\n]*zmm",
                   "vrndscaleps[^\n]*zmm", "vcvtps2ph[^\n]*zmm", "Sleef_expd8_u10avx512f"},
    InstructionSet{"Neon", "neoverse-n1", 4, "fmla\tv[0-9]+\\.4s", "frintm\tv[0-9]+\\.4s",
                   "fcvtn\tv[0-9]+\\.4h", "Sleef_expd2_u10advsimd"},
};

class Assembly : public testing::TestWithParam<InstructionSet> {
 protected:
  std::string assemble(const KernelBody& body) const {
    return codegen::cpu::compile(build_kernel(target_, body), "kernel", target_,
                                 codegen::cpu::Format::Assembly);
  }

  /// The kernels that computing the tensor launches.
  std::string assemble(const Tensor& y) const {
    const codegen::Executable executable = codegen::generate(schedule_of({y}, target_));
    std::string text;
    for (const codegen::Launch& launch : executable.launches) {
      text +=
          codegen::cpu::compile(launch.kernel, "kernel", target_, codegen::cpu::Format::Assembly);
    }
    return text;
  }

  /// A loop of one unary op, whose last vector may be partial.
  std::string assemble_map(Op op, DType dtype, DType result) const {
    return assemble([&](Builder& b) {
      b.loop(b.first_task(), b.end_task(), target_.lanes(), [&](Value i) {
        const codegen::ActiveLanes active{.count = b.end_task() - i};
        const Value x = b.load(0, {codegen::storage_type(dtype), target_.lanes()}, i, active);
        b.store(1, i, codegen::emit_elementwise(op, dtype, result, {&x, 1}), active);
      });
    });
  }

  const schedule::Target& target() const { return target_; }

 private:
  schedule::Target target_ = codegen::cpu::describe_target(GetParam().cpu);
};

/// A call or a tail call, on x86-64 and AArch64.
auto has_no_call() { return Not(ContainsRegex("\t(callq|bl)\t|@PLT")); }

TEST_P(Assembly, CommonFunctionsAreInlineVectorCode) {
  EXPECT_EQ(target().lanes(), GetParam().lanes);
  for (const Op op : {Op::Exp, Op::Log, Op::Tanh, Op::Erf}) {
    EXPECT_THAT(assemble_map(op, DType::Float32, DType::Float32),
                testing::AllOf(ContainsRegex(GetParam().multiply_add), has_no_call()));
  }
  EXPECT_THAT(assemble_map(Op::Floor, DType::Float32, DType::Float32),
              ContainsRegex(GetParam().round));
}

TEST_P(Assembly, HalfConversionsCallNoHelper) {
  EXPECT_THAT(assemble_map(Op::Cast, DType::BFloat16, DType::Float16),
              testing::AllOf(ContainsRegex(GetParam().to_float16), has_no_call()));
  EXPECT_THAT(assemble_map(Op::Cast, DType::Float16, DType::BFloat16), has_no_call());
}

TEST_P(Assembly, LibraryCallsNameTheTargetsVariant) {
  EXPECT_THAT(assemble_map(Op::Exp, DType::Float64, DType::Float64),
              HasSubstr(GetParam().float64_exp));
}

/// The block between two labels that multiplies most, and how often it does.
std::pair<std::string, std::ptrdiff_t> busiest_block(const std::string& text, const char* pattern) {
  const std::regex multiply_add(pattern);
  std::string busiest;
  std::ptrdiff_t most = 0;
  for (size_t begin = 0, end = 0; end != std::string::npos; begin = end) {
    end = text.find("\n.L", begin + 1);
    const std::string block = text.substr(begin, end - begin);
    const auto count =
        std::distance(std::sregex_iterator(block.begin(), block.end(), multiply_add), {});
    busiest = count > most ? block.substr(0, block.find("\t.L")) : busiest;
    most = std::max(most, count);
  }
  return {busiest, most};
}

auto spills_no_vector() {
  return Not(ContainsRegex("mm[0-9]+, -?[0-9]*\\(%rsp\\)|q[0-9]+, \\[sp"));
}

TEST_P(Assembly, AMatmulTileStaysInRegisters) {
  const auto [block, products] = busiest_block(
      assemble(linear(placeholder({500, 333}), placeholder({777, 333}))), GetParam().multiply_add);
  EXPECT_EQ(products, target().vector_registers * 3 / 4);
  EXPECT_THAT(block, spills_no_vector());
}

TEST_P(Assembly, ADepthwiseConvolutionSlidesAlongAWholeRow) {
  const Tensor x = permute(placeholder({1, 11, 11, 64}), {0, 3, 1, 2});
  const Tensor weight = permute(placeholder({5, 5, 64, 1}), {2, 3, 0, 1});
  const auto [block, products] =
      busiest_block(assemble(conv2d(x, weight, {}, 1, 0, 1, 64)), GetParam().multiply_add);
  EXPECT_EQ(products, 7 * 5);
  EXPECT_THAT(block, spills_no_vector());
}

TEST_P(Assembly, WholeClustersAreVectorCodeWithNoCalls) {
  const Tensor x = placeholder({300, 1001});
  for (const Tensor& y : {softmax(x, -1), gelu(x + transpose(placeholder({1001, 300}), 0, 1)),
                          sum(exp(pad(x, {{1, 1}, {2, 3}})), 0)}) {
    EXPECT_THAT(assemble(y), testing::AllOf(ContainsRegex(GetParam().multiply_add), has_no_call()));
  }
}

INSTANTIATE_TEST_SUITE_P(, Assembly, testing::ValuesIn(kInstructionSets),
                         [](const auto& row) { return row.param.name; });

TEST(Target, AnUnknownCpuIsAnErrorThatSuggestsOthers) {
  EXPECT_THAT([] { codegen::cpu::describe_target("x86-64-v9"); },
              testing::ThrowsMessage<Error>(
                  testing::AllOf(HasSubstr("x86-64-v9"), HasSubstr("x86-64-v3"))));
  EXPECT_THROW(codegen::cpu::describe_target("i386"), Error);
}

TEST(Target, TheHostRunsItsOwnCodeAndOneArchitectureOnly) {
  using codegen::cpu::describe_target;
  using codegen::cpu::host_can_run;
  EXPECT_TRUE(host_can_run(describe_target("")));
  EXPECT_NE(host_can_run(describe_target("x86-64")), host_can_run(describe_target("cortex-a53")));
}

}  // namespace
}  // namespace frit::test
