#include <fmt/format.h>

#include <CLI/CLI.hpp>

#include "fuzz/graphs/fuzzer.h"

int main(int argc, char** argv) {
  std::string trial = "fused";
  uint64_t seed = 0;
  uint64_t count = 100;
  frit::test::Patience patience;
  CLI::App app("Compares frit with a reference evaluator on random graphs, and shrinks a failure.");
  app.option_defaults()->always_capture_default();
  app.add_option("--check", trial)->check(CLI::IsMember(frit::test::all_trials()));
  app.add_option("--seed", seed, "The first");
  app.add_option("--count", count);
  app.add_option("--faults", patience.most_faults, "Stop after so many");
  app.add_flag("!--no-shrink", patience.shrinks, "Only say what is wrong");
  CLI11_PARSE(app, argc, argv);

  const auto [passed, faults] = frit::test::fuzz(trial, seed, count, patience);
  for (const std::string& fault : faults) {
    fmt::print("{}\n", fault);
  }
  fmt::print("{} pass; {} fail\n", passed, faults.size());
  return faults.empty() ? 0 : 1;
}
