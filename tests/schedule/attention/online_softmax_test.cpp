// Long rows of a softmax go through their products tile by tile, by rescaling.

#include <frit/frit.h>

#include <algorithm>

#include "runtime/support/settings.h"
#include "schedule/debug/describe.h"
#include "support/schedules.h"
#include "support/support.h"

namespace frit::test {
namespace {

using schedule::Cluster;
using Results = std::vector<Tensor>;

/// No cache holds a useful number of such rows. The last tile is short.
constexpr int64_t kKeys = 30011;
/// Enough for each thread to have many rows, and for an online softmax to pay with any cache.
constexpr int64_t kQueries = 401;

bool is_online(const Results& results, const schedule::Target& target) {
  return std::ranges::any_of(schedule_of(results, target).clusters, &Cluster::is_online);
}

class OnlineSoftmax : public testing::Test {
 protected:
  Tensor scores() const { return matmul(queries, transpose(keys)); }
  Tensor attended(const Tensor& x) const { return matmul(softmax(x), values); }

  /// Without fusion each row has its true peak before any exponential.
  static void expect(bool online, const std::function<Results()>& build) {
    const Results fused = build();
    EXPECT_EQ(is_online(fused, runtime::target_for(runtime::current_options())), online)
        << explain(fused);
    eval(fused);
    const ScopedSettings unfused({.fusion = false});
    const Results expected = build();
    for (size_t n = 0; n < fused.size(); ++n) {
      EXPECT_THAT(fused[n], IsCloseTo(expected[n], 1e-5));
    }
  }

  const Tensor queries = random_input({kQueries, 32});
  const Tensor keys = random_input({kKeys, 32}, DType::Float32, {.low = -1, .high = 1});
  const Tensor values = random_input({kKeys, 40});
  const Tensor key_at = arange(kKeys);
  const Tensor query_at = unsqueeze(arange(kQueries), 1) * 75;
};

TEST_F(OnlineSoftmax, InAnySpelling) {
  expect(true, [&] { return Results{scaled_dot_product_attention(queries, keys, values)}; });
  expect(true, [&] { return Results{attended(5 * tanh(scores() / 5) + key_at * 1e-3F)}; });
  expect(true, [&] {
    const Tensor x = scores();
    const Tensor peak = max(x, 1, true);
    const Tensor weights = exp(x - peak);
    const Tensor total = sum(weights, 1, true);
    const Tensor kept = where(remainder(key_at, 3) != 0, weights / total, 0);
    return Results{matmul(transpose(values), transpose(kept)), peak, total, log(total) + peak};
  });
}

TEST_F(OnlineSoftmax, RowsMayStartEndOrStayMasked) {
  const Tensor window = (key_at <= query_at - 700) & (key_at > query_at - 9000);
  expect(true, [&] { return Results{attended(where(window, scores(), -INFINITY))}; });
  expect(true, [&] { return Results{attended(where(window, scores(), -3e38))}; });
  expect(true,
         [&] { return Results{scaled_dot_product_attention(queries, keys, values, window)}; });
}

TEST_F(OnlineSoftmax, SkipsTilesThatAMaskOfPositionsHides) {
  const auto build = [&] {
    const Tensor at = unsqueeze(arange(kQueries), 1) + 20000;
    return Results{attended(where((key_at <= at) & (key_at > at - 5000), scores(), -INFINITY))};
  };
  const Cluster cluster = schedule_of(build()).clusters.back();
  EXPECT_THAT(cluster.members,
              testing::Contains(testing::Field(&schedule::Member::adds_if, testing::SizeIs(2))));
  expect(true, build);
}

TEST_F(OnlineSoftmax, ScoresThatAreNotFiniteSpoilOnlyTheirRows) {
  for (const double special : {INFINITY, NAN}) {
    expect(true,
           [&] { return Results{attended(where(key_at == query_at * 2, special, scores()))}; });
  }
}

TEST_F(OnlineSoftmax, AValueThatIsNotFiniteShowsThroughTheMaskedStartOfARow) {
  const Tensor window = (key_at <= query_at) & (key_at > query_at - 9000);
  for (const double special : {INFINITY, NAN}) {
    const Tensor spoilt = slice_update(values, special, {3, 1}, {4, 2});
    eval(spoilt);
    expect(true,
           [&] { return Results{matmul(softmax(where(window, scores(), -INFINITY)), spoilt)}; });
    expect(true,
           [&] { return Results{scaled_dot_product_attention(queries, keys, spoilt, window)}; });
  }
}

TEST_F(OnlineSoftmax, HugeValuesBeforeALateMaximumDoNotOverflow) {
  const Tensor is_last = key_at == kKeys - 1;
  const Tensor huge = where(unsqueeze(is_last, 1), values, 1e37F);
  eval(huge);
  expect(true, [&] {
    const Tensor x = tanh(scores()) + where(is_last, 85, 0);
    const Tensor weights = exp(x - max(x, 1, true));
    return Results{matmul(weights, huge) / sum(weights, 1, true)};
  });
}

TEST_F(OnlineSoftmax, WhatIsNotInProportionToTheWeightsIsNotOnline) {
  expect(false, [&] { return Results{matmul(softmax(scores()) + 1e-6F, values)}; });
  expect(false, [&] { return Results{matmul(square(softmax(scores())), values)}; });
  expect(false, [&] {
    const Tensor x = scores();
    return Results{matmul(exp(x - max(abs(x), 1, true)), values)};
  });
  expect(false, [&] {
    const Tensor weights = softmax(scores());
    return Results{matmul(weights, values), weights};
  });
}

TEST_F(OnlineSoftmax, GivesTheSameBitsOnAnyNumberOfThreads) {
  const auto on = [&](int threads) {
    const ScopedSettings settings({.threads = threads});
    Tensor y = attended(scores());
    eval(y);
    return y;
  };
  EXPECT_THAT(on(7), IsIdenticalTo(on(1)));
}

Results gradients_of_attention(const Results& operands, bool is_spelled_out,
                               const std::function<Tensor(const Tensor&)>& loss) {
  return grad([&](const Results& x) {
    return sum(loss(is_spelled_out
                        ? matmul(softmax(tanh(matmul(x[0], transpose(x[1], 1, 2)))), x[2])
                        : scaled_dot_product_attention(x[0], x[1], x[2], std::nullopt, 0, true)));
  })(operands);
}

TEST_F(OnlineSoftmax, GradientsOfLongAttentionNeedASmallArena) {
  const auto x = [] { return placeholder({12, 8192, 64}); };
  for (const bool is_spelled_out : {false, true}) {
    const Results gradients =
        gradients_of_attention({x(), x(), x()}, is_spelled_out, [&](auto& y) { return y * x(); });
    for (const char* cpu : {"x86-64-v3", "x86-64-v4"}) {
      const schedule::Schedule schedule = schedule_of(gradients, target_named(cpu));
      EXPECT_LT(schedule.plan.arena_bytes, 64'000'000) << cpu << describe_clusters(schedule);
    }
  }
}

TEST_F(OnlineSoftmax, RecomputedScoresGivesTheSameGradients) {
  constexpr int64_t kLength = 5801;
  const auto x = [] { return random_input({1, kLength, 16}); };
  const auto loss = [](const Tensor& y) { return sin(y); };
  for (const bool is_spelled_out : {false, true}) {
    const Results operands{x(), x(), x()};
    const Results fused = gradients_of_attention(operands, is_spelled_out, loss);
    eval(fused);
    EXPECT_LT(stats().arena_bytes, kLength * kLength * 4);
    const ScopedSettings unfused({.fusion = false});
    const Results expected = gradients_of_attention(operands, is_spelled_out, loss);
    for (size_t n = 0; n < fused.size(); ++n) {
      EXPECT_THAT(fused[n], IsCloseTo(expected[n], 1e-4));
    }
  }
}

TEST_F(OnlineSoftmax, KeepsTheScoresOfLongAttentionOutOfAGpusMemory) {
  for (const DType dtype : {DType::Float32, DType::BFloat16}) {
    for (const bool is_causal : {false, true}) {
      const auto x = [&] { return placeholder({1, 12, 8192, 64}, dtype); };
      const Tensor y = scaled_dot_product_attention(x(), x(), x(), std::nullopt, 0, is_causal);
      const schedule::Schedule schedule = schedule_of({y}, {.gpu = schedule::Gpu()});
      EXPECT_LT(schedule.plan.arena_bytes, 1 << 20) << describe_clusters(schedule);
    }
  }
}

}  // namespace
}  // namespace frit::test
