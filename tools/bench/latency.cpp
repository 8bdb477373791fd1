// What frit costs besides its kernels' own work: compiling, building a graph and launching.

#include <cmath>
#include <functional>
#include <stdexcept>

#include <frit/frit.h>

#include "reference.h"
#include "table.h"
#include "timing.h"

namespace bench {
namespace {

using frit::Tensor;
using reference::Matrix;
using reference::random_input;
using reference::read;

constexpr TimeTarget kCompileTarget{benchmark::kMillisecond, 20};
constexpr int64_t kCompiledRows = 128;
constexpr int64_t kSmallSize = 16;
constexpr int kCallsInRound = 10'000;

/// Each call gives a width that no kernel has been compiled for.
int64_t new_width() {
  static int64_t width = 512;
  return width += 8;
}

/// The time to schedule and compile a function of x. `eval` would soon take the width as an
/// argument.
double seconds_to_compile(const std::function<Tensor(Tensor)>& function, const Tensor& x,
                          const Matrix& expected) {
  const frit::Stats before = frit::stats();
  const Tensor result = frit::compile(function)(x);
  const frit::Stats after = frit::stats();
  if (after.kernels_compiled == before.kernels_compiled) {
    throw std::runtime_error("no kernel was compiled");
  }
  reference::check(result, expected);
  return after.compile_seconds - before.compile_seconds;
}

double compile_softmax() {
  const Tensor x = random_input({kCompiledRows, new_width()});
  return seconds_to_compile([](const Tensor& rows) { return softmax(rows, -1); }, x,
                            reference::softmax(read(x)));
}

double compile_layer_norm() {
  const Tensor x = random_input({kCompiledRows, new_width()});
  const Tensor weight = random_input({x.size(1)});
  const Tensor bias = random_input({x.size(1)});
  return seconds_to_compile([&](const Tensor& rows) { return layer_norm(rows, weight, bias); }, x,
                            reference::layer_norm(read(x), read(weight), read(bias)));
}

double compile_matmul_bias_gelu() {
  const Tensor x = random_input({kCompiledRows, 768});
  const Tensor weight = random_input({768, new_width()});
  const Tensor bias = random_input({weight.size(1)});
  return seconds_to_compile([&](const Tensor& rows) { return gelu(matmul(rows, weight) + bias); },
                            x, bias_and_gelu(matmul(read(x), read(weight)), read(bias)));
}

/// Checks `result` against a function of each element of `x`.
void check_elements(const Tensor& result, const Tensor& x, double (*function)(double)) {
  Matrix expected = read(x);
  std::ranges::transform(expected.values, expected.values.begin(), function);
  reference::check(result, expected);
}

/// The time of an op includes freeing it.
Round prepare_building() {
  static constexpr int kOps = 50;
  const Tensor x = random_input({kSmallSize});
  const auto build = [x] {
    Tensor total = x;
    for (int op = 0; op < kOps; ++op) {
      total = total + x;
    }
    return total;
  };
  check_elements(build(), x, [](double value) { return value * (kOps + 1); });
  return [build] { return seconds_per_call(kCallsInRound / kOps, build) / kOps; };
}

Tensor small_expression(const Tensor& x) { return tanh(x) * 2 + x; }

/// The time of a call includes building whatever `function` builds, and freeing its result.
template <typename Function>
Round prepare_small_calls(const Function& function, int64_t size) {
  const Tensor x = random_input({size});
  return [x, function] {
    const double seconds = seconds_per_call(kCallsInRound, [&] { function(x); });
    check_elements(function(x), x, [](double value) { return std::tanh(value) * 2 + value; });
    return seconds;
  };
}

Tensor evaluated_expression(const Tensor& x) {
  Tensor y = small_expression(x);
  frit::eval(y);
  return y;
}

Round prepare_evaluating() { return prepare_small_calls(evaluated_expression, kSmallSize); }

Round prepare_evaluating_any_size() {
  for (const int64_t size : {kSmallSize, kSmallSize + 1, kSmallSize + 2}) {
    evaluated_expression(random_input({size}));
  }
  return prepare_small_calls(evaluated_expression, kSmallSize - 1);
}

Round prepare_replaying() {
  return prepare_small_calls(frit::compile(small_expression), kSmallSize);
}

Round prepare_replaying_any_size() {
  return prepare_small_calls(frit::compile(small_expression, {{0, 0, "size"}}), kSmallSize);
}

}  // namespace

void add_latency_rows() {
  add_time_row("compile/softmax", kCompileTarget, [] { return compile_softmax; });
  add_time_row("compile/layer_norm", kCompileTarget, [] { return compile_layer_norm; });
  add_time_row("compile/matmul_bias_gelu", kCompileTarget, [] { return compile_matmul_bias_gelu; });
  add_time_row("overhead/build_one_op", {benchmark::kMicrosecond, 0.3}, prepare_building);
  add_time_row("overhead/evaluate_seen_before", {benchmark::kMicrosecond, 5}, prepare_evaluating);
  add_time_row("overhead/replay_compiled", {benchmark::kMicrosecond, 1}, prepare_replaying);
  add_time_row("overhead/evaluate_any_size", {benchmark::kMicrosecond, 5},
               prepare_evaluating_any_size);
  add_time_row("overhead/replay_any_size", {benchmark::kMicrosecond, 2},
               prepare_replaying_any_size);
}

}  // namespace bench
