#include "runtime/debug/timing.h"

#include <unistd.h>

#include <algorithm>
#include <map>
#include <utility>
#include <vector>

#include "graph/ir/fail.h"
#include "runtime/debug/dump.h"
#include "runtime/debug/report/report.h"
#include "runtime/support/locks.h"

namespace frit::runtime {
namespace {

struct Total {
  double nanoseconds = 0;
  int64_t kernels = 0;
  int64_t fallbacks = 0;

  void add(const Total& other) {
    nanoseconds += other.nanoseconds;
    kernels += other.kernels;
    fallbacks += other.fallbacks;
  }
};

struct LineTotal {
  Total total;
  /// The nanoseconds of each of its kernels and fallbacks.
  std::map<std::string, double> by_name;
};

struct Totals {
  pid_t process = 0;
  Total kernels;
  Total fallbacks;
  std::map<std::string, LineTotal> lines;
};

/// Lock::Report guards them. A forked child starts from nothing.
Totals& totals() {
  static auto* const instance = new Totals;
  if (instance->process != getpid()) {
    *instance = {.process = getpid()};
  }
  return *instance;
}

void count(const std::string& source, const std::string& name, const Total& call) {
  const auto lock = acquire(Lock::Report);
  Totals& all = totals();
  (call.kernels != 0 ? all.kernels : all.fallbacks).add(call);
  LineTotal& line = all.lines[source];
  line.total.add(call);
  line.by_name[name] += call.nanoseconds;
}

void log_time(const Launch& launch, double nanoseconds) {
  const std::string workers =
      launch.product
          ? "cuBLASLt"
          : fmt::format("{} {}", launch.workers, launch.code.on_gpu ? "blocks" : "threads");
  log(fmt::format("time: {:10.1f} us {:8.1f} GB/s {:8.1f} GFLOP/s {:>11}  {}", nanoseconds / 1000,
                  launch.bytes / nanoseconds, launch.flops / nanoseconds, workers, launch.name));
}

/// `atexit` would do nothing here (exit.cpp). This also runs after the user's static destructors.
[[gnu::destructor]] void log_totals() {
  auto lock = acquire(Lock::Report);
  const Totals all = std::exchange(totals(), {});
  lock.unlock();
  if (all.lines.empty()) {
    return;
  }
  std::vector<std::pair<std::string, LineTotal>> lines(all.lines.begin(), all.lines.end());
  std::ranges::stable_sort(lines, std::greater(),
                           [](const auto& line) { return line.second.total.nanoseconds; });
  const double whole = std::max(all.kernels.nanoseconds + all.fallbacks.nanoseconds, 1.0);
  size_t width = 0;
  for (const auto& [source, line] : lines) {
    width = std::max(width, source.size());
  }
  log(fmt::format("time: {:>10} {:>6} {:>9} {:>9}  {:{}}  mostly in", "ms", "%", "kernels",
                  "fallbacks", "line", width));
  for (const auto& [source, line] : lines) {
    const auto slowest =
        std::ranges::max_element(line.by_name, {}, [](const auto& named) { return named.second; });
    const auto& [nanoseconds, kernels, fallbacks] = line.total;
    log(fmt::format("time: {:10.3f} {:6.1f} {:9} {:9}  {:{}}  {}", nanoseconds / 1e6,
                    100 * nanoseconds / whole, kernels, fallbacks, source, width, slowest->first));
  }
  log(fmt::format("time: total: {:.3f} ms in {} kernels, {:.3f} ms in {} fallbacks",
                  all.kernels.nanoseconds / 1e6, all.kernels.kernels,
                  all.fallbacks.nanoseconds / 1e6, all.fallbacks.fallbacks));
}

}  // namespace

void show_times(std::span<const Launch> launches, std::span<const double> nanoseconds) {
  report::add_times(launches, nanoseconds);
  for (size_t index = 0; is_debugging(Topic::Time) && index < launches.size(); ++index) {
    const Launch& launch = launches[index];
    log_time(launch, nanoseconds[index]);
    count(launch.code.origin ? launch.code.origin->source : "no label", launch.name,
          {.nanoseconds = nanoseconds[index], .kernels = 1});
  }
}

void show_fallback_time(const std::string& op, const std::string& source, double nanoseconds) {
  if (is_debugging(Topic::Time)) {
    log(fmt::format("time: {:10.1f} us {:>42}  {}", nanoseconds / 1000, "fallback", op));
    count(source, op, {.nanoseconds = nanoseconds, .fallbacks = 1});
  }
}

}  // namespace frit::runtime
