// Compiles and checks 20,000 distinct kernels. It fails unless memory and mappings level off, and
// release_cached_memory gives back most of what they took.
#include <fmt/format.h>

#include <cstdlib>
#include <vector>

#include <frit/frit.h>

#include "usage.h"

namespace {

constexpr int64_t kKernels = 20'000;
constexpr int64_t kReportEvery = 2'500;

/// Each digit of `number` picks an op. T is a tensor or one of its elements.
template <typename T>
T formula(int64_t number, const T& x, const T& y) {
  T value = x;
  for (; number > 0; number /= 6) {
    const T& other = number % 2 == 0 ? x : y;
    const int64_t op = number % 3;
    value = op == 0 ? value + other : op == 1 ? value * other : value ^ (other + y);
  }
  return value;
}

struct Usage {
  double megabytes = stress::resident_megabytes();
  int64_t mappings = stress::mappings();
};

Usage report(const std::string& when) {
  const Usage usage;
  fmt::print("{:>16} {:7.0f} MB {:6} mappings {:6.0f} s\n", when, usage.megabytes, usage.mappings,
             stress::cpu_seconds());
  std::fflush(stdout);
  return usage;
}

}  // namespace

int main() {
  setenv("FRIT_CACHE_DIR", "", 1);
  const frit::Tensor x = frit::tensor(std::vector<int64_t>(100, 3));
  const frit::Tensor y = frit::tensor(std::vector<int64_t>(100, 5));
  int64_t number = 0;
  std::vector<Usage> usages;
  for (int64_t goal = 0; goal <= kKernels; goal += kReportEvery) {
    do {
      ++number;
      if (formula(number, x, y).to_vector<int64_t>().back() != formula<int64_t>(number, 3, 5)) {
        fmt::print("FAILED: formula {} is wrong\n", number);
        return 1;
      }
    } while (frit::stats().kernels_compiled < goal);
    usages.push_back(report(fmt::format("{} kernels", frit::stats().kernels_compiled)));
  }
  frit::release_cached_memory();
  const Usage released = report("released");

  const Usage& first = usages.front();
  const Usage& middle = usages[usages.size() / 2];
  const Usage& last = usages.back();
  const double grown = middle.megabytes - first.megabytes;
  const bool passed = last.megabytes - middle.megabytes < grown / 10 &&
                      last.mappings < 2 * first.mappings &&
                      released.megabytes - first.megabytes < grown / 2;
  fmt::print("{}\n", passed ? "passed" : "FAILED");
  return passed ? 0 : 1;
}
