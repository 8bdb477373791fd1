// Shows how frit fuses a computation, and times it against one kernel for each primitive.

#include <algorithm>
#include <chrono>
#include <exception>
#include <limits>

#include <fmt/format.h>
#include <frit/frit.h>

namespace {

using frit::Tensor;

constexpr int kRows = 4096;
constexpr int kColumns = 1024;

/// Plain tensor code. Nothing in frit knows this formula.
Tensor normalized_gate(const Tensor& x, const Tensor& gate) {
  const Tensor y = x * sigmoid(gate) + x;
  const Tensor centered = y - mean(y, -1, true);
  return centered / sqrt(mean(centered * centered, -1, true) + 1e-5);
}

struct Measurement {
  Tensor result;
  int64_t kernels = 0;
  int64_t temporary_bytes = 0;
  double milliseconds = std::numeric_limits<double>::infinity();
};

/// Takes the best of several runs. The first of them also compiles.
Measurement measure(const Tensor& x, const Tensor& gate, bool fuse) {
  constexpr int kRuns = 15;
  frit::set_fusion(fuse);
  Measurement best;
  for (int run = 0; run < kRuns; ++run) {
    const int64_t launched = frit::stats().kernels_launched;
    const auto start = std::chrono::steady_clock::now();
    best.result = normalized_gate(x, gate);
    frit::eval(best.result);
    const std::chrono::duration<double, std::milli> time = std::chrono::steady_clock::now() - start;
    best.milliseconds = std::min(best.milliseconds, time.count());
    best.kernels = frit::stats().kernels_launched - launched;
    best.temporary_bytes = frit::stats().arena_bytes;
  }
  return best;
}

void print_row(const char* name, const Measurement& measurement) {
  fmt::print("{:<12} {:>7} {:>12.1f} MiB {:>8.2f} ms\n", name, measurement.kernels,
             measurement.temporary_bytes / 1048576.0, measurement.milliseconds);
}

/// Returns whether the results agree.
bool run_demo() {
  const Tensor x = frit::randn({kRows, kColumns});
  const Tensor gate = frit::randn({kRows, kColumns});
  frit::eval(x, gate);

  fmt::print("With x and gate of shape {}, on {} threads:\n\n", to_string(x.shape()),
             frit::num_threads());
  fmt::print(
      "  y = x * sigmoid(gate) + x\n"
      "  centered = y - mean(y, -1, true)\n"
      "  result = centered / sqrt(mean(centered * centered, -1, true) + 1e-5)\n\n");
  frit::set_fusion(true);
  fmt::print("frit::explain(result) gives the plan:\n\n{}\n", explain(normalized_gate(x, gate)));

  const Measurement unfused = measure(x, gate, false);
  const Measurement fused = measure(x, gate, true);
  fmt::print("{:<12} {:>7} {:>16} {:>11}\n", "", "kernels", "temporaries", "best time");
  print_row("fused", fused);
  print_row("FRIT_FUSE=0", unfused);

  // Sums may be added in another order, which changes the last bits.
  constexpr float kTolerance = 1e-4F;
  const auto difference = max(abs(fused.result - unfused.result)).item<float>();
  fmt::print("\nFused is {:.1f} times as fast. The results differ by at most {:.1g}.\n",
             unfused.milliseconds / fused.milliseconds, difference);
  return difference <= kTolerance;
}

}  // namespace

int main() {
  try {
    if (run_demo()) {
      return 0;
    }
    fmt::print(stderr, "The results differ by more than rounding explains.\n");
  } catch (const std::exception& error) {
    fmt::print(stderr, "{}\n", error.what());
  }
  return 1;
}
