/// Each row is a benchmark of a fixed number of rounds, whose median goes into a closing table
/// beside its target. A row throws if its result is wrong.
#pragma once

#include <functional>
#include <optional>
#include <string>

#include <benchmark/benchmark.h>

namespace bench {

/// Billions a second, of floating-point operations or of bytes.
struct Rates {
  double measured = 0;
  double roofline = 0;
};

/// At least `share` of a roofline's rate.
struct RateTarget {
  const char* unit;
  const char* roofline;
  double share;
};

/// At most `limit`, in `unit`. A target that needs another program has a `note` instead.
struct TimeTarget {
  benchmark::TimeUnit unit;
  std::optional<double> limit;
  const char* note = "";
};

void add_rate_row(const std::string& name, const RateTarget& target,
                  const std::function<Rates(benchmark::State&)>& measure);

/// `prepare` returns the work of one round, which in turn returns its time in seconds.
using Round = std::function<double()>;
void add_time_row(const std::string& name, const TimeTarget& target,
                  const std::function<Round()>& prepare);

void add_throughput_rows();
void add_latency_rows();

/// Prints the rows that ran to stderr, which leaves stdout to `--benchmark_format`.
void print_table();
bool any_row_failed();

}  // namespace bench
