#include "table.h"

#include <exception>
#include <vector>

#include <fmt/format.h>
#include <frit/runtime.h>

#include "timing.h"

namespace bench {
namespace {

/// Enough for a steady median on a shared machine, and few enough for a run of about a minute.
constexpr int kRounds = 21;

struct Line {
  std::string name;
  std::string measured;
  std::string roofline;
  std::string ratio;
  std::string target;
  std::string verdict;
  bool failed = false;
};

std::vector<Line> lines;

void add_row(const std::string& name, benchmark::TimeUnit unit,
             const std::function<Line(benchmark::State&)>& measure) {
  const auto run = [name, measure](benchmark::State& state) {
    Line line;
    try {
      line = measure(state);
    } catch (const std::exception& error) {
      state.SkipWithError(error.what());
      line = {.verdict = std::string("FAILED: ") + error.what(), .failed = true};
    }
    line.name = name;
    lines.push_back(line);
    frit::release_cached_memory();
  };
  benchmark::RegisterBenchmark(name.c_str(), run)->Iterations(kRounds)->UseManualTime()->Unit(unit);
}

std::string percent(double share) { return fmt::format("{:.0f}%", share * 100); }

const char* verdict(bool met) { return met ? "met" : "missed"; }

Line rate_line(const Rates& rates, const RateTarget& target) {
  const double share = rates.measured / rates.roofline;
  return {.measured = fmt::format("{:.1f} {}", rates.measured, target.unit),
          .roofline = fmt::format("{} {:.1f}", target.roofline, rates.roofline),
          .ratio = percent(share),
          .target = ">= " + percent(target.share),
          .verdict = verdict(share >= target.share)};
}

Line time_line(double seconds, const TimeTarget& target) {
  const double time = seconds * benchmark::GetTimeUnitMultiplier(target.unit);
  const char* unit = benchmark::GetTimeUnitString(target.unit);
  Line line{.measured = fmt::format("{:.3g} {}", time, unit), .verdict = target.note};
  if (target.limit) {
    line.ratio = percent(time / *target.limit);
    line.target = fmt::format("<= {} {}", *target.limit, unit);
    line.verdict = verdict(time <= *target.limit);
  }
  return line;
}

void print_line(const Line& line) {
  fmt::print(stderr, "{:<30} {:>14} {:>16} {:>6} {:>10}  {}\n", line.name, line.measured,
             line.roofline, line.ratio, line.target, line.verdict);
}

}  // namespace

void add_rate_row(const std::string& name, const RateTarget& target,
                  const std::function<Rates(benchmark::State&)>& measure) {
  add_row(name, benchmark::kMillisecond, [target, measure](benchmark::State& state) {
    const Rates rates = measure(state);
    state.counters[target.unit] = rates.measured;
    state.counters["roofline"] = rates.roofline;
    return rate_line(rates, target);
  });
}

void add_time_row(const std::string& name, const TimeTarget& target,
                  const std::function<Round()>& prepare) {
  add_row(name, target.unit, [target, prepare](benchmark::State& state) {
    const Round round = prepare();
    round();
    std::vector<double> times;
    while (state.KeepRunning()) {
      times.push_back(round());
      state.SetIterationTime(times.back());
    }
    const double seconds = median(times);
    state.counters["median_seconds"] = seconds;
    return time_line(seconds, target);
  });
}

void print_table() {
  if (lines.empty()) {
    return;
  }
  fmt::print(stderr, "\nMedians, in float32 on {} threads\n", frit::num_threads());
  print_line({"work", "measured", "roofline", "ratio", "target"});
  for (const Line& line : lines) {
    print_line(line);
  }
  fmt::print(stderr, "For GPT-2's decoding and its arena, run tools/bench/compare_gpt2.py.\n");
}

bool any_row_failed() { return std::ranges::any_of(lines, &Line::failed); }

}  // namespace bench
