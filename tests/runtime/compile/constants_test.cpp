// What a program computes from constants alone, it computes once.

#include <algorithm>
#include <array>
#include <thread>

#include <frit/frit.h>

#include "runtime/support/settings.h"
#include "support/support.h"

namespace frit::test {
namespace {

/// In memory that frit owns.
Tensor weights(const Shape& shape, DType dtype = DType::Float32) {
  Tensor copy = random_input(shape, dtype, {.whole = true}) + 1;
  eval(copy);
  return copy;
}

TEST(Constants, CapturedWeightsArePackedByTheFirstCall) {
  for (const DType dtype : {DType::Float32, DType::BFloat16, DType::Float16, DType::Int32}) {
    const Tensor w = weights({77, 40}, dtype);
    const auto layer = [&](const Tensor& x) { return linear(x, w); };
    const auto f = compile(layer);
    const Tensor x = weights({48, 40}, dtype);
    // A dot instruction for bfloat16 adds a test of each operand.
    const auto is_for_floats = [](const auto& kernel) { return is_floating(kernel.accumulator); };
    const int tests =
        dtype == DType::BFloat16 &&
                std::ranges::any_of(runtime::target_for({}).micro_kernels, is_for_floats)
            ? 1
            : 0;
    EXPECT_EQ(kernels_launched_by([&] { f(x); }), 2 + 2 * tests);
    EXPECT_EQ(kernels_launched_by([&] { f(x); }), 1 + tests);
    EXPECT_THAT(f(x), IsIdenticalTo(layer(x)));
  }
}

TEST(Constants, AReaderMayStopShortInEachRunOfPackedColumns) {
  for (const auto& [run, kept] : {std::pair(256, 200), {1024, 1000}}) {
    const Tensor w = weights({4 * run, 256});
    const auto heads = [&, end = kept](const Tensor& x) {
      return relu(slice(reshape(linear(x, w), {48, 4, -1}), 2, 0, end));
    };
    const Tensor x = weights({48, 256});
    EXPECT_THAT(compile(heads)(x), IsIdenticalTo(heads(x)));
  }
}

TEST(Constants, ProgramsShareWhatTheyPackAlike) {
  const Tensor first = weights({96, 40});
  const Tensor second = weights({96, 40});
  const auto f = compile([&](const Tensor& x) { return linear(x, first); });
  const auto g = compile([&](const Tensor& x) { return linear(x, second); });
  const Tensor x = weights({48, 40});
  f(weights({24, 40}));
  EXPECT_EQ(kernels_launched_by([&] { f(x); }), 1);
  EXPECT_THAT(f(x), IsIdenticalTo(linear(x, first)));
  EXPECT_THAT(g(x), IsIdenticalTo(linear(x, second)));
}

TEST(Constants, NewWeightsInFreedMemoryAreNotMistakenForTheOld) {
  const Tensor x = weights({48, 40});
  for (int round = 0; round < 4; ++round) {
    const Tensor w = weights({96, 40});
    EXPECT_THAT(compile([&](const Tensor& rows) { return linear(rows, w); })(x),
                IsIdenticalTo(linear(x, w)));
  }
}

TEST(Constants, ConstantArgumentsShareAProgramAndArePackedOnceForEachSet) {
  int traces = 0;
  const auto layer = [&](const Tensor& x, const Tensor& w) { return ++traces, linear(x, w); };
  const auto f = compile(layer, {{0, 0, "rows"}}, {1});
  const Tensor x = weights({48, 40});
  const std::array sets{weights({96, 40}), weights({96, 40})};
  for (const int kernels : {2, 1}) {
    for (const Tensor& w : sets) {
      EXPECT_EQ(kernels_launched_by([&] { f(x, w); }), kernels);
    }
  }
  for (int round = 0; round < 4; ++round) {
    Tensor w = weights({96, 40});
    EXPECT_THAT(f(x, w), IsIdenticalTo(linear(x, w)));
    w = w + 1;
    EXPECT_THAT(f(x, w), IsIdenticalTo(linear(x, w)));
  }
  EXPECT_EQ(traces, 1);
  EXPECT_THAT([&] { compile(layer, {}, {2})(x, x); }, ThrowsError("argument 2 is to be constant"));
}

TEST(Constants, BorrowedMemoryIsReadInEveryCall) {
  std::vector<float> memory(40 * 96, 1);
  const Tensor w = transpose(from_blob(memory.data(), {40, 96}), 0, 1);
  const auto f = compile([&](const Tensor& x) { return max(linear(x, w)); });
  const Tensor x = ones({48, 40});
  EXPECT_THAT(f(x), HasValues({40}));
  std::ranges::fill(memory, 2);
  EXPECT_THAT(f(x), HasValues({80}));
}

TEST(Constants, ThreadsMayAllMakeTheFirstRun) {
  const Tensor x = placeholder({48, 40});
  const Tensor w = placeholder({96, 40});
  const Program program({.inputs = {{x}, {.placeholder = w, .is_constant = true}},
                         .outputs = {{sum(linear(x, w / sum(w, 1, true)))}}});
  std::vector<float> ones(96 * 40, 1);
  std::array<float, 4> results{};
  {
    std::vector<std::jthread> threads;
    threads.reserve(results.size());
    for (float& result : results) {
      threads.emplace_back([&] {
        program.run(std::array<void*, 2>{ones.data(), ones.data()}, std::array<void*, 1>{&result});
      });
    }
  }
  EXPECT_THAT(results, testing::Each(testing::FloatNear(48 * 96, 0.01)));
}

TEST(Constants, AnInputThatIsStoredToCannotBeOne) {
  const Tensor w = placeholder({4});
  const ProgramSpec spec{.inputs = {{.placeholder = w, .is_constant = true}},
                         .stores = {{w, w * 2}}};
  EXPECT_THAT([&] { const Program program(spec); }, ThrowsError("cannot be constant"));
}

}  // namespace
}  // namespace frit::test
