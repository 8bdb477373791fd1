// FRIT_DEBUG=time, and what a profiler sees.

#include <sys/wait.h>

#include <regex>

#include <frit/frit.h>

#include "runtime/new_process.h"
#include "support/support.h"

namespace frit::test {
namespace {

using testing::AllOf;
using testing::ContainsRegex;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::Not;

/// Two kernels, the first of which holds ops of two lines.
Tensor two_kernels(const Tensor& x) {
  const auto at = [](const char* source, const auto& work) {
    const Label label("layer", source);
    return work();
  };
  const Tensor wave = at("model.py:1", [&] { return sin(x); });
  const Tensor stored = contiguous(at("model.py:2", [&] { return wave + 1; }));
  return at("model.py:3", [&] { return flip(stored, 0) * stored; });
}

TEST(Timing, EndsWithTotalsBySourceLine) {
  const auto work = [] {
    const auto compiled = compile(two_kernels);
    for (int call = 0; call < 3; ++call) {
      compiled(random_input({64}));
    }
    show_fallback_time("aten.linalg_inv", "model.py:3", 2);
  };
  expect_printed(
      {{"FRIT_DEBUG", "time"}}, work,
      AllOf(ContainsRegex("mostly in\n[^\n]* 3 +1 +model.py:3 +aten.linalg_inv\n"
                          "[^\n]* 3 +0 +model.py:1 +layer:sin_add[a-z_]*\n"
                          "[^\n]*total: [0-9.]+ ms in 6 kernels, 2000.000 ms in 1 fallbacks\n$"),
            Not(HasSubstr("model.py:2"))));
  expect_printed({}, work, Not(HasSubstr("time:")));
}

TEST(Timing, AForkedChildCountsOnlyItsOwnKernels) {
  const auto work = [] {
    eval(two_kernels(random_input({64})));
    if (fork() == 0) {
      eval(exp(random_input({64})));
    } else {
      wait(nullptr);
    }
  };
  expect_printed({{"FRIT_DEBUG", "time"}}, work,
                 ContainsRegex("no label +exp\n[^\n]* in 1 kernels.* in 2 kernels"));
}

/// The product of a time and a rate is the work, however busy the machine is.
MATCHER_P2(ends_with_work, bytes, flops, "") {
  const std::regex line(R"(([0-9.]+) us +([0-9.]+) GB/s +([0-9.]+) GFLOP/s[^\n]*\n[^\n]*mostly)");
  std::smatch match;
  const auto is_near = [&](int rate, double work) {
    const double nanoseconds = 1000 * std::stod(match[1]);
    return std::abs(std::stod(match[rate]) - work / nanoseconds) <=
           0.05 + 0.02 * work / nanoseconds;
  };
  return std::regex_search(arg, match, line) && is_near(2, bytes) && is_near(3, flops);
}

TEST(Timing, SymbolicSizesHaveTheRatesOfTheirRun) {
  const auto after_a_small_call = [](const auto& function) {
    return [function] {
      const auto compiled = compile(function, {{0, 0, "rows"}});
      compiled(random_input({3, 64}), random_input({64, 64}));
      compiled(random_input({2000, 64}), random_input({64, 64}));
    };
  };
  constexpr double kElements = 2000 * 64;
  expect_printed({{"FRIT_DEBUG", "time"}},
                 after_a_small_call([](const Tensor& x, const Tensor& w) { return x * w[0] + 1; }),
                 ends_with_work(8 * kElements, 2 * kElements));
  expect_printed({{"FRIT_DEBUG", "time"}},
                 after_a_small_call([](const Tensor& x, const Tensor& w) { return matmul(x, w); }),
                 ends_with_work(8 * kElements + 4 * 64 * 64, 2 * 64 * kElements));
}

struct Recorder : Observer {
  void begin_kernel(std::string_view /*name*/, std::string_view source) override {
    events.emplace_back(source);
  }
  void end_kernel() override { events.push_back("result " + std::to_string(int(result[0]))); }

  std::array<float, 2> result{};
  std::vector<std::string> events;
};

TEST(Observer, SurroundsEachKernel) {
  const Tensor x = placeholder({2});
  const Program program({.inputs = {{x}}, .outputs = {{two_kernels(x)}}});
  std::array<float, 2> input{};
  Recorder recorder;
  program.run(std::array<void*, 1>{&input}, std::array<void*, 1>{&recorder.result},
              {.observer = &recorder});
  EXPECT_THAT(recorder.events, ElementsAre("model.py:1", "result 0", "model.py:3", "result 1"));
}

}  // namespace
}  // namespace frit::test
