// The faintest weights of a softmax count as zero in a product, and nowhere else.

#include <frit/frit.h>

#include <cmath>

#include "support/schedules.h"
#include "support/support.h"

namespace frit::test {
namespace {

class FaintWeights : public testing::Test {
 protected:
  static float at(const Tensor& x, int64_t column) { return x[0][column].item<float>(); }

  const Tensor scores = tensor(std::vector<float>{0, -79, -85, -95}, {1, 4}) + 3;
  /// A product with it shows each weight alone.
  const Tensor identity = eye(4);
};

TEST_F(FaintWeights, AreZeroInAProduct) {
  const Tensor attended = scaled_dot_product_attention(ones({1, 1}), transpose(scores), identity);
  for (const Tensor& y : {matmul(softmax(scores), identity), attended}) {
    eval(y);
    EXPECT_EQ(at(y, 0), 1);
    EXPECT_FLOAT_EQ(at(y, 1), std::exp(-79.0F));
    EXPECT_EQ(at(y, 2), 0);
    EXPECT_EQ(at(y, 3), 0);
  }
}

TEST_F(FaintWeights, StayWhereTheyCanBeSeen) {
  const Tensor weights = softmax(scores);
  eval({matmul(weights, identity), weights});
  EXPECT_FLOAT_EQ(at(weights, 2), std::exp(-85.0F));

  const Tensor again = softmax(scores);
  const Tensor y = matmul(again, identity) + log(again);
  eval(y);
  EXPECT_FLOAT_EQ(at(y, 2), -85);
}

TEST_F(FaintWeights, StayInAProductOfTheLogDomain) {
  const Tensor y = log(matmul(exp(scores - max(scores, 1, true)), identity));
  eval(y);
  EXPECT_FLOAT_EQ(at(y, 2), -85);
}

TEST_F(FaintWeights, StayUnlessTheShiftIsTheRowsOwnPeak) {
  const Tensor x = tensor(std::vector<float>{-85, -85, 0, 0}, {2, 2});
  for (const Tensor& shift : {max(x, 0, true), max(x), max(x * x, 1, true) * 0}) {
    const Tensor weights = exp(x - shift);
    const Tensor y = matmul(weights / sum(weights, 1, true), eye(2));
    eval(y);
    EXPECT_FLOAT_EQ(at(y, 0), 0.5F);
  }
}

TEST_F(FaintWeights, NaNStillSpoilsItsRow) {
  const Tensor y = matmul(softmax(where(arange(4) == 2, NAN, scores)), identity);
  eval(y);
  EXPECT_TRUE(std::isnan(at(y, 0)));
}

}  // namespace
}  // namespace frit::test
