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
