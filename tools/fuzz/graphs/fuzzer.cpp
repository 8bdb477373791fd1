#include "fuzz/graphs/fuzzer.h"

#include <fmt/format.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <cstring>

#include "fuzz/graphs/generate.h"
#include "fuzz/graphs/memory.h"
#include "fuzz/graphs/shrink.h"

namespace frit::test {
namespace {

/// Seeds that share a process, and so its caches and its pool of memory.
constexpr uint64_t kSeedsPerProcess = 50;
constexpr unsigned kMostSecondsPerCase = 120;

/// Calls `work` in a child process, and returns the text that it reports.
std::string isolated(const std::function<void(FILE* report)>& work) {
  std::array<int, 2> ends{};
  // After a plain `fork`, frit would run the child's kernels on one thread.
  const pid_t child = pipe(ends.data()) == 0 ? _Fork() : -1;
  if (child < 0) {
    throw std::runtime_error("cannot start a child process");
  }
  if (child == 0) {
    FILE* report = fdopen(ends[1], "w");
    setvbuf(report, nullptr, _IONBF, 0);
    try {
      work(report);
    } catch (const std::exception& error) {
      fmt::print(report, "it throws \"{}\"\n", error.what());
    }
    _exit(0);
  }
  close(ends[1]);
  std::string text;
  for (char letter = 0; read(ends[0], &letter, 1) == 1;) {
    text += letter;
  }
  close(ends[0]);
  int status = 0;
  waitpid(child, &status, 0);
  if (WIFSIGNALED(status)) {
    return text + fmt::format("it dies: {}\n", strsignal(WTERMSIG(status)));
  }
  return status == 0 ? text : text + fmt::format("it exits with {}\n", WEXITSTATUS(status));
}

/// The mixed trial gives most seeds to the cheap check that finds the most.
std::string name_for(const std::string& trial, uint64_t seed) {
  constexpr std::array kRare{"unfused", "caches",  "threads", "sizes", "indices",
                             "memory",  "indices", "memory",  "sizes"};
  const uint64_t place = seed % 32;
  return trial != kMixedTrial ? trial : place < kRare.size() ? kRare[place] : "fused";
}

Case case_of(const Trial& trial, uint64_t seed) {
  Case test = random_case(seed);
  test.fusion = trial.fusion;
  test.seed = seed;
  return test;
}

std::string fault_of(const Trial& trial, const Case& test) {
  alarm(kMostSecondsPerCase);
  return trial.check(test);
}

/// A dot for each seed that passes, and then the fault of the first that does not.
std::string run_seeds(const std::string& name, uint64_t first, uint64_t end) {
  return isolated([&](FILE* report) {
    std::string fault;
    for (uint64_t seed = first; seed < end && fault.empty(); ++seed) {
      const Trial& trial = all_trials().at(name_for(name, seed));
      fault = fault_of(trial, case_of(trial, seed));
      fmt::print(report, "{}", fault.empty() ? "." : fault);
    }
  });
}

/// Ranks cannot fork, so they take all the seeds in one process, and shrink nothing.
Findings fuzz_as_rank(const Trial& trial, uint64_t first, uint64_t end) {
  Findings findings;
  for (uint64_t seed = first; seed < end && findings.faults.empty(); ++seed) {
    try {
      if (const std::string fault = fault_of(trial, case_of(trial, seed)); !fault.empty()) {
        throw Error(fault);
      }
      ++findings.passed;
    } catch (const Error& error) {
      findings.faults.push_back(fmt::format("seed {} fails: {}", seed, error.what()));
    }
  }
  return findings;
}

std::string shrunk(const Trial& trial, uint64_t seed, std::string fault) {
  const Case least = shrink(case_of(trial, seed), [&](const Case& test) {
    const std::string found =
        isolated([&](FILE* report) { fmt::print(report, "{}", fault_of(trial, test)); });
    fault = found.empty() ? fault : found;
    return !found.empty();
  });
  return to_string(least) + fault;
}

}  // namespace

const std::map<std::string, Trial>& all_trials() {
  static const std::map<std::string, Trial> trials{
      {kMixedTrial, {}},
      {"fused", {}},
      {"unfused", {.fusion = false}},
      {"caches", {.check = fault_between_near_twins}},
      {"sizes", {.check = fault_with_symbolic_sizes}},
      {"threads", {.check = difference_between_thread_counts}},
      {"indices", {.check = fault_with_wild_indices}},
      {"mesh", {.check = fault_on_mesh}},
      {"memory", {.check = excess_of_memory}},
  };
  return trials;
}

Findings fuzz(const std::string& trial, uint64_t first_seed, uint64_t count,
              const Patience& patience) {
  const uint64_t end = first_seed + count;
  if (Mesh::world(Device::cpu()).size() > 1) {
    return fuzz_as_rank(all_trials().at(trial), first_seed, end);
  }
  Findings findings;
  for (uint64_t seed = first_seed; seed < end && findings.faults.size() < patience.most_faults;) {
    const std::string report = run_seeds(trial, seed, std::min(seed + kSeedsPerProcess, end));
    const size_t passed = std::min(report.find_first_not_of('.'), report.size());
    findings.passed += passed;
    seed += passed;
    if (passed < report.size()) {
      const std::string name = name_for(trial, seed);
      const std::string fault = report.substr(passed);
      findings.faults.push_back(fmt::format(
          "frit_random --check {} --seed {} --count 1 fails. {}", name, seed,
          patience.shrinks ? "Shrunk, " + shrunk(all_trials().at(name), seed, fault) : fault));
      ++seed;
    }
  }
  return findings;
}

}  // namespace frit::test
