// The faintest weights of a softmax count as zero in a product, and nowhere else.

#include <frit/frit.h>

#include <algorithm>
#include <cmath>

#include "schedule/faint_weights.h"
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

TEST_F(FaintWeights, StayIfWhatTheyAddUpToIsMagnified) {
  const auto product = [&] { return matmul(softmax(scores), identity); };
  const auto third_of = [](const Tensor& y) {
    eval(y);
    return at(y, 2);
  };
  EXPECT_FLOAT_EQ(third_of(log(product())), -85);
  EXPECT_FLOAT_EQ(third_of(log(matmul(relu(product()), identity) + product())), std::log(2.F) - 85);
  EXPECT_FLOAT_EQ(third_of(log(product() + 1e-37F)), std::log(std::exp(-85.0F) + 1e-37F));
  EXPECT_FLOAT_EQ(third_of(log(product() + input_of({0, 0, 0, 0}, {4}))), -85);
  EXPECT_FLOAT_EQ(third_of(log(sqrt(product()) + 1e-24F)), -42.5);
  EXPECT_FLOAT_EQ(third_of(1 / product()), std::exp(85.0F));
  EXPECT_EQ(third_of(where(product() > 0, 1.0F, 0.0F)), 1);

  const Tensor masked = softmax(scores) * (arange(4) == 2);
  EXPECT_FLOAT_EQ(third_of(matmul(masked / sum(masked, 1, true), identity)), 1);
}

TEST_F(FaintWeights, AreZeroIfOnlyASumWithAConstantIsMagnified) {
  const Tensor y = matmul(softmax(scores), identity);
  eval({y, log(y + 1e-5F)});
  EXPECT_EQ(at(y, 2), 0);
}

TEST_F(FaintWeights, AreDroppedInEachLayerOfATransformerAndItsGradient) {
  using Tensors = std::vector<Tensor>;
  const auto loss = [](const Tensors& given) {
    Tensor x = given[0];
    for (int layer = 0; layer < 3; ++layer) {
      const Tensor h = matmul(x * rsqrt(mean(x * x, 1, true) + 1e-5F), given[1]);
      x = x + matmul(scaled_dot_product_attention(h, h, h, std::nullopt, 0, true), given[1]);
    }
    return sum(log_softmax(x));
  };
  const auto dropped_in = [](const Tensors& results) {
    const graph::Graph graph = schedule_of(results).graph;
    return std::ranges::count_if(graph.instructions, [&](const graph::Instruction& each) {
      return each.op == graph::Op::Less &&
             graph[each.operands[1]].attributes.bits ==
                 graph::to_bits(schedule::kFaintExponent, DType::Float32);
    });
  };
  const Tensors operands{placeholder({16, 8}), placeholder({8, 8})};
  EXPECT_EQ(dropped_in({loss(operands)}), 3);
  EXPECT_EQ(dropped_in(grad(loss)(operands)), 3);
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
