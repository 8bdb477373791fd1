// Products and attention on the tensor cores, against the CPU.

#include <random>

#include <frit/frit.h>

#include "codegen/executable.h"
#include "cuda/on_gpu.h"
#include "graph/ir/fail.h"
#include "runtime/cuda/dump.h"
#include "schedule/debug/describe.h"
#include "support/schedules.h"

namespace frit::test {
namespace {

using enum DType;
using testing::HasSubstr;
using testing::Not;
using In = const std::vector<Tensor>&;
using Function = std::function<Tensor(In)>;

/// Their products add up exactly, in any order.
constexpr InputOptions kWhole{.low = -2, .high = 2, .whole = true};

class TensorCores : public OnGpu {
 protected:
  void TearDown() override {
    set_tf32(false);
    set_deterministic(false);
    if (simulator != nullptr) {
      simulator->counts_bank_conflicts = false;
    }
    OnGpu::TearDown();
  }

  /// Returns what `explain` says of it.
  static std::string expect_as_on_cpu(const Function& function, std::vector<Tensor> inputs,
                                      double tolerance, const std::vector<DynamicAxis>& axes = {}) {
    inputs.resize(3, inputs[0]);
    std::vector<Tensor> on_cpu(inputs.size());
    std::ranges::transform(inputs, on_cpu.begin(), [](auto& x) { return x.to(Device::cpu()); });
    const auto apply = [&](const Tensor& a, const Tensor& b, const Tensor& c) {
      return function({a, b, c});
    };
    const Tensor expected = [&] {
      const ScopedSettings settings({.device = Device::cpu()});
      return function(on_cpu);
    }();
    EXPECT_THAT(compile(apply, axes)(inputs[0], inputs[1], inputs[2]),
                IsCloseTo(expected, tolerance));
    return explain(function(inputs));
  }

  /// Also that the last kernel keeps all but its operands in registers, with no bank conflicts.
  void expect_in_registers(const Function& function, In inputs, double tolerance) {
    if (simulator == nullptr) {
      EXPECT_THAT(expect_as_on_cpu(function, inputs, tolerance), HasSubstr("by mma"));
      return;
    }
    std::string kernel;
    int64_t conflicts = 0;
    int64_t before = simulator->bank_conflicts;
    simulator->counts_bank_conflicts = true;
    simulator->microseconds_of = [&](const std::string& source) {
      const int64_t added =
          simulator->bank_conflicts - std::exchange(before, simulator->bank_conflicts);
      if (source.find("MMA(") != std::string::npos) {
        EXPECT_TRUE(std::exchange(kernel, source).empty()) << "a second kernel multiplies";
        conflicts = added;
      }
      return 1;
    };
    expect_as_on_cpu(function, inputs, tolerance);
    EXPECT_NE(kernel.find("  COPY_ASYNC("), std::string::npos);
    EXPECT_EQ(conflicts, 0);
    size_t buffers = 0;
    for (size_t at = 0; (at = kernel.find(" = scratch + ", at + 1)) != std::string::npos;) {
      const std::string name =
          kernel.substr(kernel.rfind(' ', at - 1) + 1, at - kernel.rfind(' ', at - 1) - 1);
      EXPECT_NE(kernel.find(name + " + SWIZZLE"), std::string::npos)
          << name << " is no operand's panel";
      ++buffers;
    }
    EXPECT_GE(buffers, 2);
  }
};

Tensor product(In x) { return matmul(x[0], x[1]); }

Tensor integer_product(In x) { return matmul(x[0].to(Int32), x[1].to(Int32)); }

TEST_F(TensorCores, AnEpilogueRunsOnTheSums) {
  for (const DType dtype : {Float16, BFloat16}) {
    expect_in_registers(
        [](In x) { return relu(linear(x[0], x[1], x[2])) * 3; },
        {random_input({64, 448}, dtype, kWhole), random_input({128, 448}, dtype, kWhole),
         random_input({128}, dtype, kWhole)},
        0);
  }
}

TEST_F(TensorCores, EitherOperandMayLieAcrossK) {
  InputOptions across = kWhole;
  across.striding = Striding::ColumnMajor;
  expect_in_registers(
      product,
      {random_input({64, 192}, BFloat16, across), random_input({192, 64}, BFloat16, kWhole)}, 0);
}

TEST_F(TensorCores, BytesOfEitherSignAreExact) {
  for (const DType left : {Int8, UInt8}) {
    for (const DType right : {Int8, UInt8}) {
      const auto bytes = [](const Shape& shape, DType dtype) {
        return random_input(shape, dtype,
                            {.low = dtype == Int8 ? -128 : 0, .high = dtype == Int8 ? 127 : 255});
      };
      EXPECT_THAT(
          expect_as_on_cpu(integer_product, {bytes({40, 300}, left), bytes({300, 24}, right)}, 0),
          HasSubstr("by mma.m16n8k32"));
    }
  }
}

TEST_F(TensorCores, IntegersThatAByteCannotHoldStayOffThem) {
  const auto shifted = [](In x) { return matmul(x[0].to(Int32) - 3, x[1].to(Int32)); };
  const InputOptions all{.low = 0, .high = 255};
  EXPECT_THAT(
      expect_as_on_cpu(shifted,
                       {random_input({24, 40}, UInt8, all), random_input({40, 24}, UInt8, all)}, 0),
      Not(HasSubstr("by mma")));
}

TEST_F(TensorCores, Tf32IsUsedOnlyWhereItIsAllowed) {
  const Tensor x = full({32, 40}, 1 + 0x1p-11 + 0x1p-12);
  const Tensor identity = eye(40);
  eval({x, identity});
  EXPECT_THAT(amax(matmul(x, identity)), HasValues({1 + 0x1p-11 + 0x1p-12}));
  set_tf32(true);
  EXPECT_THAT(amax(matmul(x, identity)), HasValues({1 + 0x1p-10}));
  EXPECT_THAT(
      expect_as_on_cpu(
          product,
          {random_input({50, 100}, Float32, kWhole), random_input({100, 33}, Float32, kWhole)}, 0),
      HasSubstr("tf32"));
}

TEST_F(TensorCores, QuantizedWeightsAreDecodedInTheKernel) {
  const auto layer = [](In x) {
    const Tensor codes = stack({x[1] & 15, x[1] >> 4}, -1).to(BFloat16) - 8;
    return linear(x[0], reshape(reshape(codes, {256, 16, 32}) * x[2], {256, 512}));
  };
  const std::string plan =
      expect_as_on_cpu(layer,
                       {random_input({48, 512}, BFloat16, kWhole),
                        random_input({256, 256}, UInt8, {.low = 0, .high = 255}),
                        random_input({256, 16, 1}, BFloat16, kWhole)},
                       0);
  EXPECT_THAT(plan, HasSubstr("by mma"));
}

TEST_F(TensorCores, WhatLiesPastTheEndOfKIsNotMultiplied) {
  const Tensor a = pad(random_input({20, 133}, Float16, kWhole), {0, 3}, NAN);
  const Tensor b = pad(random_input({24, 133}, Float16, kWhole), {0, 3}, INFINITY);
  eval({a, b});
  expect_as_on_cpu([](In x) { return linear(narrow(x[0], 1, 0, 133), narrow(x[1], 1, 0, 133)); },
                   {a, b}, 0);
}

Tensor causal(In x) {
  return scaled_dot_product_attention(x[0], x[1], x[2], std::nullopt, 0, true);
}

Tensor soft_capped(In x) {
  const Tensor at = arange(x[1].size(-2));
  const Tensor scores = 30 * tanh(matmul(x[0], transpose(x[1], -1, -2)) / 240);
  return matmul(softmax(scores - 0.125 * abs(unsqueeze(at, 1) - at).to(x[0].dtype()), -1), x[2]);
}

Tensor sliding_window(In x) {
  const Tensor back = unsqueeze(arange(x[0].size(-2)), 1) - arange(x[1].size(-2));
  return scaled_dot_product_attention(x[0], x[1], x[2], (back >= 0) & (back < 100));
}

TEST_F(TensorCores, AttentionInAnySpellingKeepsItsScoresInRegisters) {
  // The simulator's small GPU is kept busy by tiles of the usual size.
  const ScopedSettings settings({.device = last_gpu()});
  set_deterministic(true);
  for (const Function& attend : std::vector<Function>{causal, soft_capped, sliding_window}) {
    const auto heads = [] { return random_input({1, 512, 64}, BFloat16); };
    expect_in_registers(attend, {heads(), heads(), heads()}, 2e-2);
  }
}

/// Nothing runs. `make gpu-kernels` compiles and disassembles what this dumps.
TEST_F(TensorCores, RealSizesAreOneKernelThatSharesOnlyItsOperands) {
  const auto half = [](const Shape& shape) { return placeholder(shape, BFloat16, Device::cuda()); };
  const auto bytes = [](const Shape& shape) { return placeholder(shape, Int8, Device::cuda()); };
  const auto heads = [&](int64_t width) {
    return std::vector{half({8, 12, 2048, width}), half({8, 12, 2048, width}),
                       half({8, 12, 2048, width})};
  };
  const std::vector<std::tuple<std::string, Function, std::vector<Tensor>>> cases{
      {"product",
       [](In x) { return gelu(linear(x[0], x[1], x[2])); },
       {half({8192, 1024}), half({4096, 1024}), half({4096})}},
      {"int8_product",
       [](In x) {
         return (linear(x[0].to(Int32), x[1].to(Int32)).to(Float32) * x[2]).to(BFloat16);
       },
       {bytes({8192, 1024}), bytes({4096, 1024}), half({4096})}},
      {"int8_weights",
       [](In x) { return linear(x[0], x[1].to(BFloat16) * x[2]); },
       {half({256, 4096}), bytes({4096, 4096}), half({4096, 1})}},
      {"causal", causal, heads(64)},
      {"wide_causal", causal, heads(128)},
      {"soft_capped", soft_capped, heads(64)},
      {"sliding_window", sliding_window, heads(64)},
  };
  for (schedule::Gpu gpu : {schedule::Gpu{80, 108, 2048, 163 << 10, 40 << 20}, schedule::Gpu()}) {
    gpu.candidate = schedule::Candidate::Generated;
    for (const auto& [name, function, inputs] : cases) {
      const Label label("real_" + name);
      const schedule::Schedule schedule = schedule_of({function(inputs)}, {.gpu = gpu});
      const codegen::Executable executable = codegen::generate(schedule);
      runtime::cuda::dump_program(schedule.graph, {}, executable, schedule.target);
      SCOPED_TRACE(name + '\n' + describe_clusters(schedule));
      const auto multiplies = [](const auto& cluster) { return cluster.block.has_fragments; };
      ASSERT_EQ(std::ranges::count_if(schedule.clusters, multiplies), 1);
      const auto found = std::ranges::find_if(schedule.clusters, multiplies);
      EXPECT_EQ(executable.launches[found - schedule.clusters.begin()].scratch.bytes,
                found->block.panel_bytes);
      EXPECT_LT(executable.arena_bytes, 16 << 20);
    }
  }
}

TEST_F(TensorCores, AttentionTakesRaggedLengthsAndSharedHeads) {
  const auto heads = [](int count) { return random_input({count, 333, 40}, Float16); };
  EXPECT_THAT(expect_as_on_cpu(causal, {heads(2), heads(1), heads(1)}, 3e-3), HasSubstr("by mma"));
}

TEST_F(TensorCores, AValueThatIsNotFiniteShowsThroughAMask) {
  const auto heads = [] { return random_input({1, 384, 32}, BFloat16); };
  const Tensor values = slice_update(heads(), NAN, {0, 0, 1}, {1, 1, 2});
  eval(values);
  expect_as_on_cpu(sliding_window, {heads(), heads(), values}, 2e-2);
}

/// On the last GPU too, which on the simulator has little shared memory.
TEST_F(TensorCores, RandomProductsMatchTheCpu) {
  const std::vector<Function> functions{
      product,
      [](In x) { return sum(product(x).to(Float32), -1); },
      [](In x) { return amax(product(x), -2); },
      [](In x) { return transpose(product(x), -1, -2) + 1; },
      [](In x) { return cumsum(sign(product(x)), -1); },
      [](In x) { return matmul(sign(product(x)), transpose(x[1], -1, -2)); },
      [](In x) { return matmul(x[0] - amin(x[0], -1, true), x[1]); },
      [](In x) { return product(x) - amax(product(x), -1, true); },
      [](In x) {
        return conv2d(reshape(x[0], {1, -1, x[0].size(-2), x[0].size(-1)}),
                      expand(reshape(narrow(narrow(x[1][0], 0, 0, 3), 1, 0, 5), {5, 1, 1, 3}),
                             {5, x[0].size(0), 2, 3}));
      },
  };
  const char* given = std::getenv("FRIT_TEST_SEED");
  std::mt19937 random(given != nullptr ? std::stoi(given) : 0);
  const auto pick = [&](auto list) { return std::data(list)[random() % std::size(list)]; };
  for (size_t trial = 0; trial < 3 * functions.size(); ++trial) {
    const ScopedSettings settings({.device = trial % 2 == 0 ? Device::cuda() : last_gpu()});
    const auto length = [&] {
      return pick(std::array<int64_t, 10>{5, 8, 16, 18, 31, 48, 64, 72, 130, 161});
    };
    const int64_t batch = pick(std::array{1, 1, 2});
    const int64_t k = length() * pick(std::array{1, 1, 3});
    const DType dtype = pick(std::array{Float16, BFloat16});
    const auto input = [&](const Shape& shape) {
      InputOptions options{.low = -1, .high = 1, .whole = true};
      options.striding = pick(std::array{Striding(), Striding(), Striding::ColumnMajor,
                                         Striding::Gapped, Striding::Unaligned});
      return random_input(shape, dtype, options);
    };
    const std::vector inputs{input({batch, length(), k}), input({batch, k, length()})};
    const std::vector<DynamicAxis> axes = pick(std::array<std::vector<DynamicAxis>, 4>{
        {{}, {}, {{0, 1, "m"}}, {{0, 2, "k"}, {1, 1, "k"}, {1, 2, "n"}}}});
    SCOPED_TRACE(fmt::format("trial {}: {} {} by {}, {} dynamic axes", trial, dtype,
                             inputs[0].shape(), inputs[1].shape(), axes.size()));
    expect_as_on_cpu(functions[trial % functions.size()], inputs, 0, axes);
  }
}

}  // namespace
}  // namespace frit::test
