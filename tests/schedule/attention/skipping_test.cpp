// Masks of positions end a tile's rows early, and change no result.

#include <frit/frit.h>

#include <algorithm>

#include "support/schedules.h"
#include "support/support.h"

namespace frit::test {
namespace {

int64_t limited_members(const Tensor& tensor) {
  int64_t count = 0;
  for (const schedule::Cluster& cluster : schedule_of({tensor}).clusters) {
    count += std::ranges::count_if(cluster.members, [](auto& member) { return !!member.limit; });
  }
  return count;
}

/// Whether each of `rows` may see each of `columns`, if it looks `ahead` of itself.
Tensor visible(int64_t rows, int64_t columns, int64_t ahead = 0) {
  return arange(columns) <= unsqueeze(arange(rows), 1) + ahead;
}

TEST(Skipping, CausalAttentionEndsEveryStageOverTheScores) {
  const auto x = [] { return placeholder({12, 1024, 64}); };
  EXPECT_EQ(limited_members(scaled_dot_product_attention(x(), x(), x(), std::nullopt, 0, true)), 5);
  EXPECT_EQ(limited_members(scaled_dot_product_attention(x(), x(), x())), 0);
}

TEST(Skipping, WeightsMayBeRoundedTo16Bits) {
  const auto x = [] { return placeholder({12, 512, 64}, DType::BFloat16); };
  const Tensor scores = where(visible(512, 512), matmul(x(), transpose(x(), 1, 2)), -INFINITY);
  EXPECT_GE(limited_members(matmul(softmax(scores), x())), 5);
}

TEST(Skipping, AnySpellingOfTheMaskGivesTheSameValues) {
  constexpr int64_t kRows = 290;
  constexpr int64_t kColumns = 333;
  for (const Tensor& hidden : {!visible(kRows, kColumns), !visible(kRows, kColumns, 43),
                               triu(ones({kRows, kColumns}, DType::Bool), 1),
                               !visible(kRows, kColumns, -150)}) {  // some rows see nothing
    const Tensor scores = tanh(matmul(random_input({2, kRows, 8}), random_input({2, 8, kColumns})));
    const Tensor y =
        matmul(softmax(masked_fill(scores, hidden, -INFINITY), -1), random_input({2, kColumns, 8}));
    EXPECT_GT(limited_members(y), 0);
    EXPECT_THAT(y, MatchesReference());
  }
}

/// Random, but for one element of the given row.
Tensor with_one(const Shape& shape, int64_t row, double value) {
  Tensor x = slice_update(random_input(shape), value, {row, 1}, {row + 1, 2});
  eval(x);
  return x;
}

TEST(Skipping, ZeroTimesWhatIsNotFiniteIsStillNaN) {
  constexpr int64_t kSize = 512;
  int64_t limited = 0;
  for (const double special : {NAN, INFINITY}) {
    const Tensor v = with_one({kSize, 8}, kSize - 1, special);
    const Tensor scores = matmul(random_input({kSize, 8}), random_input({8, kSize}));
    for (const Tensor& y : {matmul(softmax(where(visible(kSize, kSize), scores, -INFINITY)), v),
                            matmul(tril(random_input({8, kSize, kSize})), v),
                            matmul(tril(scores) * slice(v, 1, 1, 2), random_input({kSize, 8}))}) {
      limited += limited_members(y);
      EXPECT_THAT(y, MatchesReference());
      EXPECT_GT(sum(isnan(y)).item<int64_t>(), 0);
    }
  }
  EXPECT_GT(limited, 0);
}

TEST(Skipping, ACausalQueryNeverSeesALaterValue) {
  for (const int64_t size : {20, 512}) {
    const Tensor v = with_one({size, 8}, 5, INFINITY) + with_one({size, 8}, 9, -INFINITY) +
                     flip(with_one({size, 8}, size - 1, NAN), 1);
    const Tensor y = scaled_dot_product_attention(random_input({size, 8}), random_input({size, 8}),
                                                  v, {}, 0, true);
    EXPECT_THAT(stack({sum(isinf(y)), sum(isnan(y))}), HasValues({4, size - 9.0 + 1}));
    EXPECT_TRUE(all(isfinite(slice(y, 0, 0, 5))).item<bool>());
  }
}

TEST(Skipping, WhatIsNotAnIdentityIsNotSkipped) {
  const Tensor x = random_input({300, 300});
  const Tensor mask = visible(300, 300);
  for (const Tensor& y : {sum(where(mask, x, 1), 1), max(where(mask, x, 0), 1),
                          sum(mask.to(DType::Float32) * x, 1), sum(where(!mask, x, 0), 1)}) {
    EXPECT_EQ(limited_members(y), 0);
    EXPECT_THAT(y, MatchesReference());
  }
}

}  // namespace
}  // namespace frit::test
