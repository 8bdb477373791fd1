/// The first seeds of tools/fuzz/graphs. FRIT_TEST_SEED gives others.
#include <fmt/ranges.h>
#include <gtest/gtest.h>

#include <cstdlib>
#include <set>

#include "fuzz/graphs/fuzzer.h"
#include "fuzz/graphs/generate.h"
#include "support/listing.h"

namespace frit::test {
namespace {

constexpr uint64_t kUsualSeeds = 100;

uint64_t first_seed() {
  const char* text = std::getenv("FRIT_TEST_SEED");
  return text != nullptr ? std::stoull(text) : 0;
}

void expect_no_fault(const std::string& trial, uint64_t count) {
  const auto [passed, faults] = fuzz(trial, first_seed(), count);
  EXPECT_EQ(passed, count) << fmt::to_string(fmt::join(faults, "\n"));
}

TEST(RandomGraphs, FusedMatchTheReference) { expect_no_fault("fused", kUsualSeeds); }

TEST(RandomGraphs, UnfusedMatchTheReference) { expect_no_fault("unfused", 30); }

TEST(RandomGraphs, CoverEveryPrimitiveAndDTypeWithValuesThatAreKnown) {
  if (first_seed() != 0) {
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

TEST(RandomGraphs, WithSymbolicSizesMatchTheReference) { expect_no_fault("sizes", 30); }

TEST(RandomGraphs, OnAMeshMatchTheReference) {
  if (default_device().kind == DeviceKind::Cuda && std::getenv("FRIT_CUDA_PATH") == nullptr) {
    GTEST_SKIP() << "the machine may have only one GPU";
  }
  expect_no_fault("mesh", first_seed() == 0 ? 40 : 8);
}

TEST(RandomGraphs, AreNotTakenForOthersInACache) { expect_no_fault("caches", 20); }

TEST(RandomGraphs, DoNotDependOnTheThreadCount) { expect_no_fault("threads", 25); }

TEST(RandomGraphs, BadIndicesTouchNoOtherMemory) { expect_no_fault("indices", 25); }

TEST(RandomGraphs, NeedLittleMoreMemoryThanOpByOp) { expect_no_fault("memory", 20); }

}  // namespace
}  // namespace frit::test
