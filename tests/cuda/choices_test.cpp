// The measured choice between the library and the tensor cores. Each test has a product of its own,
// since a process remembers its choices.

#include <filesystem>
#include <iostream>
#include <thread>

#include <frit/frit.h>

#include "cuda/on_gpu.h"
#include "runtime/cuda/context.h"

namespace frit::test {
namespace {

using testing::HasSubstr;
using testing::Not;

constexpr InputOptions kWhole{.low = -1, .high = 1, .whole = true};

Tensor layer(const Tensor& x, const Tensor& weight) { return abs(linear(x, weight)) + 1; }

/// Just large enough for the library, and for a measurement on the simulator's small GPU.
ProgramSpec spec_of(int64_t k) {
  const Tensor x = placeholder({128, k}, DType::BFloat16, last_gpu());
  const Tensor weight = placeholder({128, k}, DType::BFloat16, last_gpu());
  return {.inputs = {{x}, {weight}}, .outputs = {{layer(x, weight)}}};
}

bool multiplies(const std::string& source) { return source.find("MMA(") != std::string::npos; }

using MeasuredProducts = OnGpu;

TEST_F(MeasuredProducts, MatchTheCpu) {
  const int64_t size = simulator != nullptr ? 176 : 1024;
  const ScopedSettings settings({.device = last_gpu()});
  const Tensor x = random_input({size, size}, DType::Float16, kWhole);
  const Tensor weight = random_input({size, size}, DType::Float16, kWhole);
  EXPECT_THAT(layer(x, weight), IsCloseTo(layer(x.to(Device::cpu()), weight.to(Device::cpu())), 0));
}

class Choices : public OnGpu {
 protected:
  void SetUp() override {
    if (simulator == nullptr) {
      GTEST_SKIP() << "it sets the simulator's times";
    }
    OnGpu::SetUp();
  }

  /// Other kernels take ten microseconds.
  void let_tensor_cores_take(double microseconds) {
    simulator->microseconds_of = [=](const std::string& source) {
      return multiplies(source) ? microseconds : 10;
    };
  }
};

TEST_F(Choices, TheLibraryPaysForItsEpilogue) {
  let_tensor_cores_take(12);
  EXPECT_THAT(Program(spec_of(256)).explain(), Not(HasSubstr("by mma")));
  let_tensor_cores_take(9);
  EXPECT_THAT(Program(spec_of(272)).explain(), HasSubstr("by mma"));
}

TEST_F(Choices, TheFastestTilingWinsAndIsRight) {
  std::vector<std::string> tilings;
  simulator->microseconds_of = [&](const std::string& source) {
    if (multiplies(source) && std::ranges::count(tilings, source) == 0) {
      tilings.push_back(source);
    }
    return !multiplies(source) ? 0.5 : tilings.size() > 1 && source == tilings[1] ? 0.1 : 20;
  };
  const ScopedSettings settings({.device = last_gpu()});
  const Tensor x = random_input({256, 128}, DType::BFloat16, kWhole);
  const Tensor weight = random_input({256, 128}, DType::BFloat16, kWhole);
  const auto compiled = compile(layer);
  compiled(x, weight);
  launched_source.clear();
  EXPECT_THAT(compiled(x, weight),
              IsCloseTo(layer(x.to(Device::cpu()), weight.to(Device::cpu())), 0));
  ASSERT_GT(tilings.size(), 1);
  EXPECT_TRUE(launched_source.starts_with(tilings[1]));
}

TEST_F(Choices, CandidatesThatDisagreeRaise) {
  simulator->edit_source = [](std::string& source) {
    for (size_t at = 0; (at = source.find("bf16.bf16", at)) != std::string::npos;) {
      source.replace(at, 9, "f16.f16");
    }
  };
  EXPECT_THAT([] { Program(spec_of(288)); },
              testing::ThrowsMessage<InternalError>(HasSubstr("disagree")));
}

TEST_F(Choices, AnEpilogueThatMagnifiesRoundingErrorsIsNoDisagreement) {
  const Tensor x = placeholder({3, 1, 256, 32}, DType::BFloat16, last_gpu());
  const Tensor y = cos(1000 * scaled_dot_product_attention(x[0], x[1], relu(x[2])));
  EXPECT_THAT(Program({.inputs = {{x}}, .outputs = {{y}}}).explain(), HasSubstr("by mma"));
}

TEST_F(Choices, ASymbolicProgramMeasuresNothingForEmptySizes) {
  const ScopedSettings settings({.device = last_gpu()});
  const auto function = [](const Tensor& x, const Tensor& rest) { return layer(x, x) + sum(rest); };
  const Tensor x = random_input({128, 368}, DType::Float16, kWhole);
  const Tensor none = random_input({0}, DType::Float16);
  const Tensor expected = function(x.to(Device::cpu()), none.to(Device::cpu()));
  const int64_t before = simulator->library_products;
  EXPECT_THAT(compile(function, {{1, 0, "n"}})(x, none), IsCloseTo(expected, 0));
  EXPECT_THAT(compile(function)(x, none), IsCloseTo(expected, 0));
  EXPECT_EQ(simulator->library_products - before, 2);
}

TEST_F(Choices, DeterministicModeAndACaptureTakeTheUsualOne) {
  let_tensor_cores_take(1);
  ProgramSpec spec = spec_of(304);
  spec.is_deterministic = true;
  EXPECT_THAT(Program(spec).explain(), Not(HasSubstr("by mma")));
  spec.is_deterministic = false;
  const runtime::cuda::CurrentContext current(runtime::cuda::context_of(last_gpu().ordinal));
  spec.stream = create_stream();
  capture_graph(spec.stream,
                [&] { EXPECT_THAT(Program(spec).explain(), Not(HasSubstr("by mma"))); });
  EXPECT_EQ(launched_source, "");
  EXPECT_THAT(Program(spec).explain(), HasSubstr("by mma"));
  spec.is_deterministic = true;
  EXPECT_THAT(Program(spec).explain(), Not(HasSubstr("by mma")));
}

TEST_F(Choices, AFullGpuTakesTheUsualOne) {
  let_tensor_cores_take(1);
  const int64_t bytes = std::exchange(simulator->memory_bytes, 0);
  EXPECT_THAT(Program(spec_of(320)).explain(), Not(HasSubstr("by mma")));
  simulator->memory_bytes = bytes;
}

TEST_F(Choices, TwoThreadsMayMeasureAtOnce) {
  const auto build = [](int64_t k) {
    EXPECT_THAT(Program(spec_of(k)).explain(), HasSubstr("contract"));
  };
  const std::jthread other(build, 336);
  build(352);
}

TEST_F(Choices, TheDiskCacheKeepsThemForTheNextProcess) {
  const std::string folder = testing::TempDir() + "frit-choices-" + std::to_string(getuid());
  const auto work = [&](double microseconds, bool clears) {
    if (clears) {
      std::filesystem::remove_all(folder);
    }
    setenv("FRIT_CACHE_DIR", folder.c_str(), 1);
    let_tensor_cores_take(microseconds);
    const bool generates = Program(spec_of(256)).explain().find("by mma") != std::string::npos;
    std::cerr << (generates ? "generated" : "library")
              << (launched_source.empty() ? ", known" : ", timed");
    std::_Exit(0);
  };
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  EXPECT_EXIT(work(1, true), testing::ExitedWithCode(0), "generated, timed");
  EXPECT_EXIT(work(100, false), testing::ExitedWithCode(0), "generated, known");
  std::filesystem::remove_all(folder);
}

}  // namespace
}  // namespace frit::test
