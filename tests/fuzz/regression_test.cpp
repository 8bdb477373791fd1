/// Graphs that once went wrong, as the random tests shrank them. They run on the same targets.
#include "api/tensor/handle.h"
#include "frit/frit.h"
#include "graph/ir/build.h"
#include "support/support.h"

namespace frit::test {
namespace {

using namespace graph;

NodeRef input(const Shape& shape, DType dtype = DType::Float32) {
  return api::node_of(random_input(shape, dtype, {.whole = true}));
}

TEST(Regression, ARowThatIsAllPaddingLoadsNothing) {
  const NodeRef columns = pad(input({3, 24, 1}), {{}, {19, 5}, {}}, constant(3, DType::Float32));
  const NodeRef greater = elementwise(Op::Maximum, {columns, input({3, 48, 4094})});
  EXPECT_THAT(api::wrap(greater), MatchesReference());
}

TEST(Regression, AContractionCutAlongItsInnerTermsHasNoGaps) {
  // Few results and many terms, of which only the inner axis is long enough to share out.
  const NodeRef left = slice(input({6, 4, 302}), 2, constant(0, DType::Int64), 301);
  EXPECT_THAT(api::wrap(contract(left, input({4, 301, 64}), {{}, {}, {1, 2}, {0, 1}})),
              MatchesReference());
}

TEST(Regression, AGatherAlongABroadcastAxisOfATransposedSource) {
  const NodeRef source = expand(permute(input({1, 256, 256}), {0, 2, 1}), {4, 256, 256});
  const NodeRef rows = api::node_of(input_of({0, 3, 1}, {3, 1, 1}, DType::Int64));
  EXPECT_THAT(api::wrap(gather(source, {rows, reshape(iota(256), {256, 1}), iota(256)}, false)),
              MatchesReference());
}

TEST(Regression, LanesPastTheEndOfARowAddNoZeroOverZero) {
  for (const DType dtype : {DType::Float32, DType::Float64}) {
    for (const int64_t length : {2, 3, 5, 6, 9, 12}) {
      const Tensor above = random_input({33, length}, dtype);
      const Tensor below = random_input({33, length}, dtype, {.low = 1, .high = 2});
      const Tensor quotient = above / below;
      eval(quotient);
      // Compiled, since `eval` would make a length that changes symbolic.
      const auto fused = compile([](const Tensor& a, const Tensor& b) { return sum(a / b, {1}); });
      EXPECT_THAT(fused(above, below), IsCloseTo(sum(quotient, {1}), 1e-5)) << length;
    }
  }
}

/// Rows of exp(x - max(x)), whose first column is 1 and whose others are about exp(`exponent`).
Tensor faint_weights(const Shape& shape, double exponent) {
  const Tensor noise = random_input(shape, DType::Float32, {.low = -0.5, .high = 0.5});
  const Tensor scores = where(arange(shape.back()) == 0, noise, noise + exponent);
  eval(scores);
  return exp(scores - max(scores, {-1}, true));
}

TEST(Regression, AFaintWeightCountsWhereTheHeavyOneHasAValueOfZero) {
  const Tensor weights = faint_weights({17, 31, 31}, -82);
  const Tensor positive = random_input({17, 31, 31}, DType::Float32, {.low = 1, .high = 2});
  const Tensor values = where(reshape(arange(31), {31, 1}) == 0, 0, positive);
  EXPECT_THAT(matmul(weights, values / sum(weights, {-1}, true)), MatchesReference());
}

TEST(Regression, ASubnormalWeightCountsWhereNothingElseIsAdded) {
  const Tensor weights = faint_weights({6, 6}, -88);
  const Tensor rest = where(reshape(arange(6), {6, 1}) == 0, 0, random_input({6, 6}));
  EXPECT_THAT(matmul(weights, rest / sum(weights, {-1}, true)), MatchesReference());
}

}  // namespace
}  // namespace frit::test
