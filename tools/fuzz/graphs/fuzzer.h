/// Runs seeds in child processes, so that a crash or a hang is a fault to shrink like any other.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "fuzz/graphs/run.h"

namespace frit::test {

struct Trial {
  Check check = difference_from_reference;
  bool fusion = true;
};

/// It stands for one of the others, which the seed chooses.
inline constexpr const char* kMixedTrial = "mixed";

/// By the names that `frit_random --check` takes.
const std::map<std::string, Trial>& all_trials();

struct Findings {
  uint64_t passed = 0;
  /// Each is the command that repeats it, the shrunk graph, and what is wrong with its results.
  std::vector<std::string> faults;
};

struct Patience {
  size_t most_faults = 3;
  bool shrinks = true;
};

/// The caller must not have started threads, as a kernel would.
Findings fuzz(const std::string& trial, uint64_t first_seed, uint64_t count,
              const Patience& patience = {});

}  // namespace frit::test
