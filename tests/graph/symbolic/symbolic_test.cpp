#include "graph/symbolic/symbolic.h"

#include <limits>

#include "support/dice.h"
#include "support/support.h"

namespace frit::test {
namespace {

using graph::provably_at_most;

class Dims : public testing::Test {
 protected:
  Dim random_polynomial(Dice& dice) const {
    Dim sum = 0;
    for (const Dim& monomial : {Dim(1), s, t, s * t, s * s}) {
      sum += dice.percent(50) ? monomial * dice.between(-4, 6) : Dim(0);
    }
    return sum;
  }
  static int64_t at(const Dim& dim, int s_value, int t_value) {
    return graph::substitute(graph::substitute(dim, "S", s_value), "T", t_value);
  }

  const Dim s = size_symbol("S", 1, 6);
  const Dim t = size_symbol("T", 2, 5);
};

TEST_F(Dims, ConstantsDivideRoundingDown) {
  EXPECT_EQ((Shape{Dim(7) / 2, Dim(-7) / 2, Dim(7) / -2, Dim(-7) % 2, Dim(7) % -2}),
            (Shape{3, -4, -4, 1, -1}));
}

TEST_F(Dims, OverflowIsAnError) {
  const Dim most = std::numeric_limits<int64_t>::max();
  EXPECT_THAT([&] { most + 1; }, ThrowsError("overflows"));
  EXPECT_THAT([&] { (-most - 1) / -1; }, ThrowsError("overflows"));
  EXPECT_THAT([&] { (s * most) * 2; }, ThrowsError("overflows"));
  EXPECT_THAT([&] { (Shape{most, 2}).numel(); }, ThrowsError("overflows"));
  EXPECT_THAT([&] { s / 0; }, ThrowsError("by zero"));
}

TEST_F(Dims, AResultThatFitsIsNoOverflow) {
  const Dim least = std::numeric_limits<int64_t>::min();
  EXPECT_EQ(-1 - least, std::numeric_limits<int64_t>::max());
  EXPECT_EQ((Shape{least % 3, least % -3, least % -1, 1 % least}), (Shape{1, -2, 0, least + 1}));
  EXPECT_THAT([&] { 0 - least; }, ThrowsError("overflows"));
  EXPECT_THAT([&] { least % 0; }, ThrowsError("by zero"));
}

TEST_F(Dims, EqualPolynomialsCompareEqual) {
  EXPECT_EQ((s + t) * (s - t), s * s - t * t);
  EXPECT_NE(s, t);
  EXPECT_TRUE((s + 3 - s).is_constant());
  EXPECT_EQ((s * t * 6 + s * 2) / (s * 2), t * 3 + 1);
  EXPECT_EQ((s * 4 + 3) / 4, s);
  EXPECT_EQ((t * s + 1) % t, 1);
  EXPECT_EQ(to_string(Shape{s * 2 + 1, 3}), "[2*S + 1, 3]");
}

TEST_F(Dims, AnAnswerThatDependsOnASymbolIsAnError) {
  EXPECT_TRUE(s < s * t);
  EXPECT_TRUE(t > 1);
  EXPECT_THAT([&] { s.compare(t); }, ThrowsError("depends on their symbols"));
  EXPECT_THAT([&] { s.value(); }, ThrowsError("S is symbolic"));
  EXPECT_THAT([&] { size_symbol("U", 3, 2); }, ThrowsError("cannot range"));
}

TEST_F(Dims, ArithmeticAndProofsHoldForEveryValue) {
  Dice dice(1);
  int proofs = 0;
  for (int trial = 0; trial < 300; ++trial) {
    const Dim a = random_polynomial(dice);
    const Dim b = random_polynomial(dice);
    const bool proved = provably_at_most(a, b);
    proofs += proved ? 1 : 0;
    const Dim combined = a * b - a;
    for (int point = 0; point < 24; ++point) {
      const auto here = [&](const Dim& dim) { return at(dim, 1 + point / 4, 2 + point % 4); };
      ASSERT_EQ(here(combined), here(a) * here(b) - here(a)) << a << " and " << b;
      ASSERT_TRUE(!proved || here(a) <= here(b)) << a << " and " << b;
    }
    if (b != 0) {
      const auto [quotient, remainder] = graph::divide(a, b);
      ASSERT_EQ(quotient * b + remainder, a);
    }
    ASSERT_EQ(graph::structural_order(a, b) == 0, a == b);
  }
  EXPECT_GT(proofs, 50);
}

TEST_F(Dims, QuotientsAndExtremesOfEitherSignHoldForEveryValue) {
  EXPECT_EQ(at(1 / (2 * s - 6), 2, 2), -1);
  Dice dice(2);
  for (int trial = 0; trial < 200; ++trial) {
    const Dim a = random_polynomial(dice) * dice.between(1, 2) + dice.between(0, 1);
    const Dim b = random_polynomial(dice) * dice.between(1, 2);
    if (b == 0) {
      continue;
    }
    const int64_t step = dice.between(2, 4);
    const auto formula = [&](const Dim& x, const Dim& y) {
      return Shape{x / y, x % y, (x / step + 1) / 3, min(x, y) / step, max(x / step, y)};
    };
    const Shape symbolic = formula(a, b);
    for (int point = 0; point < 24; ++point) {
      const auto here = [&](const Dim& dim) { return at(dim, 1 + point / 4, 2 + point % 4); };
      if (here(b) == 0) {
        continue;
      }
      const Shape expected = formula(here(a), here(b));
      for (int n = 0; n < expected.rank(); ++n) {
        ASSERT_EQ(here(symbolic[n]), expected[n]) << symbolic[n] << " of " << a << " and " << b;
      }
    }
  }
}

}  // namespace
}  // namespace frit::test
