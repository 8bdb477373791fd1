// What the one fusion rule makes of programs. Values are checked at sizes that the reference
// evaluator can afford, and schedules at those and at the sizes of real models.

#include <frit/frit.h>

#include <algorithm>

#include "schedule/debug/describe.h"
#include "support/schedules.h"
#include "support/support.h"

namespace frit::test {
namespace {

using schedule::Home;
using schedule::Schedule;
using testing::Contains;
using testing::Field;
using testing::HasSubstr;
using testing::SizeIs;
using Tensors = std::vector<Tensor>;
using Input = std::function<Tensor(const Shape&)>;

Tensor filled(const Shape& shape) { return random_input(shape); }
Tensor unfilled(const Shape& shape) { return placeholder(shape); }

struct Pattern {
  const char* name;
  Tensor (*build)(const Input& input, int64_t rows, int64_t columns);
};

constexpr std::array kOneKernel{
    Pattern{"ChainThroughViews",
            [](const Input& in, int64_t m, int64_t n) {
              const Tensor transposed = transpose(tanh(in({n, m})), 0, 1) * in({n});
              const Tensor padded = pad(exp(slice(in({m, n + 2}), 1, 2, n + 1)), {{0, 0}, {1, 0}});
              return reshape(flip(transposed + padded, 0), {m * n}) + 1;
            }},
    Pattern{"Softmax",
            [](const Input& in, int64_t m, int64_t n) { return softmax(in({m, n}), -1); }},
    Pattern{"SoftmaxOfAVariant",
            [](const Input& in, int64_t m, int64_t n) {
              const Tensor x = in({m, n});
              const Tensor weights = square(relu(x - mean(x, -1, true))) + 1;
              return weights / sum(weights, -1, true);
            }},
    Pattern{"ResidualLayerNorm",
            [](const Input& in, int64_t m, int64_t n) {
              return layer_norm(in({m, n}) + in({m, n}), in({n}), in({n}));
            }},
    Pattern{"MatmulBiasGelu",
            [](const Input& in, int64_t m, int64_t n) {
              return gelu(matmul(in({m, 96}), in({96, n})) + in({n}));
            }},
};

class OneKernel : public testing::TestWithParam<Pattern> {};

TEST_P(OneKernel, HasNoWholeBufferTemporaryOnAnyTarget) {
  for (const char* cpu : {"x86-64-v2", "x86-64-v3", "x86-64-v4", "neoverse-n1"}) {
    for (const auto& [m, n] :
         {std::pair(8, 10), {64, 1001}, {197, 384}, {4096, 512}, {2048, 3072}, {50000, 64}}) {
      const Schedule schedule = schedule_of({GetParam().build(unfilled, m, n)}, target_named(cpu));
      SCOPED_TRACE(std::string(cpu) + '\n' + describe_clusters(schedule));
      EXPECT_EQ(schedule.clusters.size(), 1);
      EXPECT_EQ(temporary_bytes(schedule), 0);
      if (m * n > 1 << 20) {
        EXPECT_LT(schedule.clusters[0].scratch_bytes, m * n * 4 / 4);
      }
    }
  }
}

TEST_P(OneKernel, LaunchesOnceAndMatchesTheReference) {
  const Tensor y = GetParam().build(filled, 131, 203);
  EXPECT_EQ(kernels_launched_by([&] { EXPECT_THAT(y, MatchesReference()); }), 1);
}

INSTANTIATE_TEST_SUITE_P(, OneKernel, testing::ValuesIn(kOneKernel),
                         [](const auto& row) { return row.param.name; });

Tensors layer_norm_backward(const Tensor& x, const Tensor& dy, const Tensor& weight) {
  const Tensor centered = x - mean(x, -1, true);
  const Tensor scale = rsqrt(mean(centered * centered, -1, true) + 1e-5);
  const Tensor unit = centered * scale;
  const Tensor g = dy * weight;
  const Tensor dx = (g - mean(g, -1, true) - unit * mean(g * unit, -1, true)) * scale;
  return {dx, sum(dy * unit, 0), sum(dy, 0)};
}

TEST(Fusion, LayerNormBackwardReadsItsInputsOnce) {
  for (const auto& [m, n] : {std::pair(512, 256), {4096, 768}, {65536, 1024}, {1000, 4096}}) {
    const Schedule schedule =
        schedule_of(layer_norm_backward(unfilled({m, n}), unfilled({m, n}), unfilled({n})));
    SCOPED_TRACE(describe_clusters(schedule));
    const int64_t bytes = int64_t{4} * m * n;
    for (const schedule::Slot& slot : schedule.plan.slots) {
      if (slot.bytes == bytes) {
        EXPECT_FALSE(slot.is_temporary());
        EXPECT_EQ(slot.first, slot.last);
      }
    }
    // The one cluster that reads them does so in tiles that stay in cache.
    const schedule::Cluster& cluster = schedule.clusters[0];
    ASSERT_THAT(cluster.axes, SizeIs(1));
    EXPECT_LE(cluster.axes[0].size * n * 4 * 2 + cluster.scratch_bytes, schedule.target.l2_bytes);
    EXPECT_EQ(std::ranges::count(cluster.members, Home::Accumulator, &schedule::Member::home), 2);
  }
  EXPECT_THAT(layer_norm_backward(filled({700, 130}), filled({700, 130}), filled({130})),
              AllMatchReference());
}

TEST(Fusion, AContractionComputesItsOperandsAsItPacksThem) {
  const Tensor y = linear(filled({131, 40}) * 2, abs(filled({203, 40})));
  // Whether packing ahead pays depends on the target, which is therefore a fixed one.
  EXPECT_EQ(schedule_of({y}).clusters.size(), 1);
  EXPECT_THAT(y, MatchesReference());
}

Tensor smooth_thrice(Tensor u) {
  const int64_t m = u.size(0);
  const int64_t n = u.size(1);
  for (int step = 0; step < 3; ++step) {
    const Tensor p = pad(u, {{1, 1}, {1, 1}});
    u = slice(p, {0, 1}, {m, n + 1}) + slice(p, {2, 1}, {m + 2, n + 1}) -
        slice(p, {1, 0}, {m + 1, n}) * slice(p, {1, 2}, {m + 1, n + 2});
  }
  return u;
}

TEST(Fusion, StencilsFuseThroughHalos) {
  for (const Shape& shape : {Shape{4096, 512}, Shape{1500, 1500}, Shape{100, 30000}}) {
    EXPECT_EQ(schedule_of({smooth_thrice(unfilled(shape))}).clusters.size(), 1) << shape;
  }
  const Tensor y = smooth_thrice(filled({701, 403}));
  EXPECT_EQ(kernels_launched_by([&] { EXPECT_THAT(y, MatchesReference()); }), 1);
}

TEST(Fusion, AttentionScoresStayInTiles) {
  const Tensor scores = tanh(matmul(unfilled({12, 1024, 64}), unfilled({12, 64, 1024}))) * 30;
  const Tensor y = matmul(softmax(scores, -1), unfilled({12, 1024, 64}));
  // All else in memory is the test of the values.
  EXPECT_LT(temporary_bytes(schedule_of({y})), 1024);
}

TEST(Fusion, SiblingsThatReadTheSameDataShareAKernel) {
  const Tensor x = unfilled({2048, 1024});
  EXPECT_THAT(schedule_of({sum(x, 1), max(x, 1), x * 2}).clusters, SizeIs(1));
  EXPECT_THAT(schedule_of({x * 2, unfilled({2048, 1024}) * 3}).clusters, SizeIs(2));
}

TEST(Fusion, TilesLineUpAcrossAReshape) {
  const Tensor heads = reshape(exp(unfilled({4096, 768})), {4096, 12, 64});
  EXPECT_THAT(schedule_of({reshape(heads / sum(heads, -1, true), {4096, 768})}).clusters,
              SizeIs(1));
}

TEST(Fusion, ARefusalGivesItsReason) {
  const auto refused = [](const std::string& reason) {
    return Contains(Field(&schedule::Refusal::reason, HasSubstr(reason)));
  };
  const Tensor x = unfilled({4096, 4096});
  EXPECT_THAT(schedule_of({contiguous(exp(x)) + 1}).refusals, refused("contiguous()"));
  EXPECT_THAT(schedule_of({x - sum(x)}).refusals, refused("partial results"));
  EXPECT_THAT(schedule_of({cumsum(cumsum(x, 0), 1)}).refusals, refused("cannot be tiled"));
}

TEST(Fusion, EachValueGetsTheHomeThatSuitsIt) {
  const Tensor weights = exp(-unfilled({8192, 512}));
  const Schedule schedule = schedule_of({sum(weights / sum(weights, 1, true), 0)});
  std::vector<std::string> elided;
  for (const schedule::Elision& elision : elisions_of(schedule)) {
    elided.push_back(std::string(display_name(schedule.graph[elision.instruction])) + ' ' +
                     std::string(elision.home));
  }
  EXPECT_THAT(elided, testing::UnorderedElementsAre("neg inlined", "exp tile", "sum tile",
                                                    "div inlined", "sum accumulator"));
}

TEST(Fusion, SumsAreOrderedAlikeForAnyNumberOfThreads) {
  const Tensor x = filled({3000, 301});
  const auto compute = [&](int threads) {
    const ScopedSettings settings({.threads = threads});
    const Tensors results{sum(x), sum(x, 0), sum(x, 1), matmul(transpose(x, 0, 1), x)};
    eval(results);
    return results;
  };
  const Tensors serial = compute(1);
  const Tensors parallel = compute(7);
  for (size_t n = 0; n < serial.size(); ++n) {
    EXPECT_THAT(parallel[n], IsIdenticalTo(serial[n]));
  }
}

// Stores that go around the caches, and prefetches past the end, happen only at such sizes.
TEST(Fusion, TensorsBeyondEveryCacheAreRight) {
  constexpr int64_t kSide = 4200;
  const Tensor a = contiguous(reshape(arange(kSide * kSide, DType::Int32), {kSide, kSide}));
  eval(a);
  const std::vector<int32_t> y = (a + transpose(a, 0, 1) * 2).to_vector<int32_t>();
  const std::vector<int32_t> shifted = (reshape(a, {-1}) + 1).to_vector<int32_t>();
  int64_t wrong = 0;
  for (int64_t n = 0; n < kSide * kSide; ++n) {
    wrong += y[n] != n + 2 * (n % kSide * kSide + n / kSide) || shifted[n] != n + 1 ? 1 : 0;
  }
  EXPECT_EQ(wrong, 0);
}

}  // namespace
}  // namespace frit::test
