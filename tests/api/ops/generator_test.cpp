// Random numbers. The seeds are fixed, so the statistical checks give one answer.
#include <algorithm>
#include <array>
#include <cmath>
#include <limits>
#include <numbers>

#include "api/loops.h"

namespace frit::test::loops {
namespace {

constexpr int64_t kDraws = 20'000;

/// The largest gap between the share of draws up to a value and what `distribution` gives it.
double distance_from(const Tensor& draws, const std::function<double(double)>& distribution) {
  std::vector<double> values = values_of(draws);
  std::ranges::sort(values);
  double distance = 0;
  for (const double value : values) {
    const double share =
        static_cast<double>(std::ranges::upper_bound(values, value) - values.begin()) /
        static_cast<double>(values.size());
    distance = std::max(distance, std::abs(share - distribution(value)));
  }
  return distance;
}

double normal_distribution(double x) { return std::erfc(-x / std::numbers::sqrt2) / 2; }

TEST(RandomNumbers, FollowTheirDistributions) {
  manual_seed(1);
  const Shape shape{kDraws};
  const auto coin = [](double x) { return x == 0 ? 0.7 : x == 1 ? 1 : -1; };
  const Tensor logits = log(tensor({1.F, 0.F, 3.F, 4.F}));
  const std::vector<std::pair<Tensor, std::function<double(double)>>> cases = {
      {rand(shape), [](double x) { return x; }},
      {rand_like(zeros(shape, DType::Float64)), [](double x) { return x; }},
      {uniform(-3, 5, shape), [](double x) { return (x + 3) / 8; }},
      {randn(shape), normal_distribution},
      {randn_like(zeros(shape, DType::Float64)), normal_distribution},
      {normal(10, 2, shape), [](double x) { return normal_distribution((x - 10) / 2); }},
      {randint(-2, 5, shape, DType::Int8), [](double x) { return (x + 3) / 7; }},
      {bernoulli(0.3, shape), coin},
      {bernoulli(full(shape, 0.3)), coin},
      {dropout(full(shape, 0.3), 0.7) > 0, coin},
      {categorical(expand(logits, {kDraws, 4})),
       [](double x) { return std::array{0.125, -1.0, 0.5, 1.0}.at(std::lround(x)); }},
      {normal(10, full(shape, 2.0)), [](double x) { return normal_distribution((x - 10) / 2); }},
      {log_normal(0, 2, shape), [](double x) { return normal_distribution(std::log(x) / 2); }},
      {exponential(3, shape), [](double x) { return -std::expm1(-3 * x); }},
      {geometric(0.3, shape), [](double x) { return 1 - std::pow(0.7, x); }},
      {cauchy(1, 2, shape),
       [](double x) { return std::atan((x - 1) / 2) / std::numbers::pi + 0.5; }},
  };
  // Kolmogorov's bound, which true samples pass 999 times in 1000.
  const double limit = 1.95 / std::sqrt(kDraws);
  for (size_t i = 0; i < cases.size(); ++i) {
    EXPECT_LT(distance_from(cases[i].first, cases[i].second), limit) << "case " << i;
  }
}

TEST(RandomNumbers, NeverReachTheUpperEnd) {
  for (const DType dtype : {DType::Float16, DType::BFloat16}) {
    EXPECT_LT(std::ranges::max(values_of(rand({kDraws}, dtype))), 1) << dtype;
    EXPECT_LT(std::ranges::max(values_of(uniform(1, 2, {kDraws}, dtype))), 2) << dtype;
  }
  // The length of this range does not fit in an int64.
  const int64_t end = int64_t{1} << 62;
  EXPECT_LT(max(randint(std::numeric_limits<int64_t>::min(), end, {100})).item<int64_t>(), end);
}

TEST(RandomNumbers, DependOnlyOnTheSeedAndTheOrderOfCalls) {
  const auto draw = [](uint64_t seed) {
    manual_seed(seed);
    return std::array{randn({300, 301}), randn({300, 301})};
  };
  const auto [first, second] = draw(7);
  eval(first);
  eval(second);
  EXPECT_FALSE(array_equal(first, second));
  EXPECT_FALSE(array_equal(first, draw(8)[0]));

  const ScopedSettings other({.fusion = false, .threads = 1});
  const auto again = draw(7);
  EXPECT_THAT(again[1], IsIdenticalTo(second));
  EXPECT_THAT(again[0], IsIdenticalTo(first));
}

TEST(RandomNumbers, UnderAKeyDependOnItAloneAndLeaveTheStreamWhereItIs) {
  const auto draw = [](int64_t key) {
    const RandomKey keyed(tensor(key));
    return std::array{rand({37}), rand({37})};
  };
  manual_seed(3);
  const auto [first, second] = draw(5);
  const Tensor after = rand({37});
  EXPECT_THAT(draw(5)[1], IsIdenticalTo(second));
  EXPECT_FALSE(array_equal(first, second));
  EXPECT_FALSE(array_equal(first, draw(6)[0]));
  manual_seed(3);
  EXPECT_THAT(rand({37}), IsIdenticalTo(after));
  EXPECT_THROW(RandomKey(tensor(1.5)), Error);
}

TEST(RandomNumbers, AreFreshInEachReplayAndCompileOnce) {
  const auto noisy = [](const Tensor& x) { return x + rand_like(x); };
  const Tensor x = random_input({37});
  manual_seed(3);
  const std::array eager{noisy(x), noisy(x), noisy(x)};
  eval(eager[0]);
  EXPECT_EQ(kernels_compiled_by([&] { eval(eager[1]); }), 0);

  const auto compiled = compile(noisy);
  manual_seed(3);
  for (const Tensor& expected : eager) {
    EXPECT_THAT(compiled(x), IsCloseTo(expected, kTolerance));
  }
}

TEST(RandomNumbers, PermuteAndDropOut) {
  const Tensor shuffled = randperm(100);
  EXPECT_FALSE(array_equal(shuffled, arange(100)));
  EXPECT_THAT(sort(shuffled), IsIdenticalTo(arange(100)));
  const Tensor x = full({100}, 3.0);
  EXPECT_THAT(values_of(dropout(x, 0.25)), testing::Each(testing::AnyOf(0, 4)));
  EXPECT_THAT(dropout(x, 1), IsIdenticalTo(zeros({100})));
  EXPECT_THAT(dropout(x, 0.5, false), IsIdenticalTo(x));
}

TEST(RandomNumbers, RefuseMisuse) {
  expect_refusals({
      {[] { rand({2}, DType::Int32); }, "use randint"},
      {[] { randn({-1}); }, "randn: the shape [-1] has a negative size"},
      {[] { uniform(2, 1, {2}); }, "ascending range"},
      {[] { uniform(0, 1e6, {2}, DType::Float16); }, "finite in float16"},
      {[] { normal(0, -1, {2}); }, "deviation cannot be -1"},
      {[] { randint(0, {2}); }, "is empty"},
      {[] { randint(300, {2}, DType::UInt8); }, "uint8 cannot hold"},
      {[] { bernoulli(1.5, {2}); }, "from 0 to 1"},
      {[] { categorical(ones({2, 0})); }, "nothing to draw"},
      {[] { dropout(arange(3)); }, "must be floating"},
  });
}

}  // namespace
}  // namespace frit::test::loops
