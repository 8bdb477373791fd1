/// Seeded random graphs against the reference evaluator. FRIT_TEST_SEED is the first seed, and
/// FRIT_TEST_COUNT the number of seeds for each test.
#include <fmt/format.h>
#include <gtest/gtest.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <cstdlib>
#include <cstring>
#include <set>

#include "random/generate.h"
#include "random/run.h"
#include "random/shrink.h"
#include "support/listing.h"

namespace frit::test {
namespace {

constexpr uint64_t kUsualSeeds = 100;
/// Seeds that share a process, and so its caches and its pool of memory.
constexpr uint64_t kSeedsPerProcess = 50;
constexpr unsigned kMostSecondsPerCase = 120;
constexpr int kMostFailures = 3;

uint64_t setting(const char* name, uint64_t otherwise) {
  const char* text = std::getenv(name);
  return text != nullptr ? std::stoull(text) : otherwise;
}

/// Calls `work` in a child process, so that a crash or a hang is a fault to shrink like any other.
/// Returns the text that it reports.
std::string isolated(const std::function<void(FILE* report)>& work) {
  std::array<int, 2> ends{};
  const pid_t child = pipe(ends.data()) == 0 ? fork() : -1;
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
  return status == 0 ? text : text + fmt::format("it dies: {}\n", strsignal(WTERMSIG(status)));
}

struct Trial {
  Check check = difference_from_reference;
  bool fusion = true;

  Case case_of(uint64_t seed) const {
    Case test = random_case(seed);
    test.fusion = fusion;
    return test;
  }

  std::string fault_of(const Case& test) const {
    alarm(kMostSecondsPerCase);
    return check(test);
  }

  /// A dot for each seed that passes, and then the fault of the first that does not.
  std::string run_seeds(uint64_t first, uint64_t end) const {
    return isolated([&](FILE* report) {
      std::string fault;
      for (uint64_t seed = first; seed < end && fault.empty(); ++seed) {
        fault = fault_of(case_of(seed));
        fmt::print(report, "{}", fault.empty() ? "." : fault);
      }
    });
  }

  std::string describe_failure(uint64_t seed, const std::string& first_fault) const {
    std::string fault = first_fault;
    const Case least = shrink(case_of(seed), [&](const Case& test) {
      const std::string found =
          isolated([&](FILE* report) { fmt::print(report, "{}", fault_of(test)); });
      fault = found.empty() ? fault : found;
      return !found.empty();
    });
    return fmt::format("FRIT_TEST_SEED={} FRIT_TEST_COUNT=1 fails. Shrunk, {}{}", seed,
                       to_string(least), fault);
  }
};

void expect_no_fault(const Trial& trial, uint64_t usual_count) {
  uint64_t seed = setting("FRIT_TEST_SEED", 0);
  const uint64_t end = seed + setting("FRIT_TEST_COUNT", usual_count);
  for (int failures = 0; seed < end && failures < kMostFailures;) {
    const std::string report = trial.run_seeds(seed, std::min(seed + kSeedsPerProcess, end));
    const size_t passed = std::min(report.find_first_not_of('.'), report.size());
    seed += passed;
    if (passed < report.size()) {
      ADD_FAILURE() << trial.describe_failure(seed++, report.substr(passed));
      ++failures;
    }
  }
}

TEST(RandomGraphs, FusedMatchTheReference) { expect_no_fault({}, kUsualSeeds); }

TEST(RandomGraphs, UnfusedMatchTheReference) { expect_no_fault({.fusion = false}, 30); }

TEST(RandomGraphs, CoverEveryPrimitiveAndDTypeWithValuesThatAreKnown) {
  if (setting("FRIT_TEST_SEED", 0) != 0) {
    GTEST_SKIP() << "it is a property of the first seeds";
  }
  // No builder makes the first two on one device, and a store is a kind of result.
  std::set<graph::Op> ops{graph::Op::Size, graph::Op::Empty, graph::Op::Copy, graph::Op::Store};
  std::set<DType> dtypes;
  int64_t results = 0;
  int64_t mostly_open = 0;
  for (uint64_t seed = 0; seed < kUsualSeeds; ++seed) {
    const Case test = random_case(seed);
    for (const graph::Node* node : nodes_under(test.roots())) {
      ops.insert(node->op);
      dtypes.insert(node->dtype);
    }
    for (const Estimates& values : expected_values(test)) {
      ++results;
      mostly_open += 2 * count_unknown(values) > std::ssize(values) ? 1 : 0;
    }
  }
  for (const graph::OpInfo& row : graph::all_ops()) {
    EXPECT_TRUE(ops.contains(row.op) || graph::is_elementwise(row.op)) << row.name;
  }
  EXPECT_EQ(dtypes.size(), kAllDTypes.size());
  EXPECT_LE(100 * mostly_open, results);
}

TEST(RandomGraphs, WithSymbolicSizesMatchTheReference) {
  expect_no_fault({.check = fault_with_symbolic_sizes}, 30);
}

TEST(RandomGraphs, DoNotDependOnTheThreadCount) {
  expect_no_fault({.check = difference_between_thread_counts}, 25);
}

TEST(RandomGraphs, BadIndicesTouchNoOtherMemory) {
  expect_no_fault({.check = fault_with_wild_indices}, 25);
}

}  // namespace
}  // namespace frit::test
