// The faintest weights of a softmax count as zero only where that is less than a rounding error.

#include <frit/frit.h>

#include <algorithm>
#include <cmath>

#include "support/schedules.h"
#include "support/support.h"

namespace frit::test {
namespace {

constexpr int64_t kKeys = 64;

bool may_drop(const std::vector<Tensor>& results) {
  const graph::Bits faint = graph::to_bits(-80, DType::Float32);
  return std::ranges::any_of(schedule_of(results).pipeline.stages(), [&](const auto& stage) {
    return std::ranges::count(stage.body.exprs, faint, &schedule::Expr::bits) != 0;
  });
}

/// Each row's first weight is 1, and the others are exp(`rest`).
Tensor weights(float rest) {
  return softmax(where(arange(kKeys) == 0, 0, rest) +
                 random_input({40, 1}, DType::Float32, {0, 0}));
}

/// The first key's values are `first`, the second's `second`, and the others' 1.
Tensor values(float first, float second) {
  const Tensor key = unsqueeze(arange(kKeys), 1);
  Tensor made = expand(where(key == 0, first, where(key == 1, second, 1)), {kKeys, 32}) + 0.0F;
  eval(made);
  return made;
}

float product_of(float rest, float first, float second) {
  const Tensor y = matmul(weights(rest), values(first, second));
  EXPECT_TRUE(may_drop({y}));
  eval(y);
  return y[7][3].item<float>();
}

TEST(FaintWeights, CountWhereTheValuesCouldShowThem) {
  EXPECT_FLOAT_EQ(product_of(-83, 1, 2), 1);
  EXPECT_FLOAT_EQ(product_of(-83, 1, 1e37F), 1 + std::exp(-83.0F) * 1e37F);
  EXPECT_FLOAT_EQ(product_of(-95, 1, INFINITY), INFINITY);
  EXPECT_NEAR(product_of(-83, 0, 1) / std::exp(-83.0F), kKeys - 1, 1e-3);
  EXPECT_NEAR(product_of(-83, 1e-36F, 1), 1e-36 + (kKeys - 1) * std::exp(-83.0), 1e-39);
  EXPECT_TRUE(std::isnan(product_of(-200, 1, INFINITY)));
}

TEST(FaintWeights, StayWhereTheyCanBeSeenOrThePeakCannot) {
  const Tensor w = weights(-83);
  const Tensor v = values(1, 2);
  EXPECT_FALSE(may_drop({matmul(w, v), w}));
  EXPECT_FALSE(may_drop({matmul(w, v) + sum(log(w), 1, true)}));
  EXPECT_FALSE(may_drop({matmul(where(arange(kKeys) == 0, 0, w), v)}));
  EXPECT_FALSE(may_drop({matmul(dropout(w, 0.5), v)}));
  EXPECT_FALSE(may_drop({matmul(transpose(w), random_input({40, 32}))}));
}

}  // namespace
}  // namespace frit::test
