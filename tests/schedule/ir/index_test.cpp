#include "schedule/ir/index.h"

#include <algorithm>
#include <set>

#include "graph/ir/fail.h"
#include "graph/symbolic/symbolic.h"
#include "schedule/ir/layout.h"
#include "support/dice.h"
#include "support/support.h"

namespace frit::test {
namespace {

using schedule::Atom;
using schedule::Index;
using schedule::Layout;

/// The values of the axes, and of the symbol S.
struct Point {
  std::array<int64_t, 3> axes{};
  int64_t symbol = 0;

  int64_t operator()(const Dim& dim) const {
    return dim.is_constant() ? dim : graph::substitute(dim, "S", symbol);
  }
};

int64_t modulo(int64_t a, int64_t b) { return (a % b + b) % b; }
int64_t quotient(int64_t a, int64_t b) { return (a - modulo(a, b)) / b; }

/// Reads the atoms as they stand, without the simplifier.
int64_t value_at(const Index& index, const Point& point) {
  int64_t sum = point(index.constant());
  for (const auto& [atom, coefficient] : index.terms()) {
    const int64_t a = value_at(atom->left, point);
    const int64_t b = value_at(atom->right, point);
    sum += point(coefficient) * (atom->kind == Atom::Kind::Variable ? point.axes[atom->variable]
                                 : atom->kind == Atom::Kind::Divide ? quotient(a, b)
                                 : atom->kind == Atom::Kind::Modulo ? modulo(a, b)
                                 : atom->kind == Atom::Kind::Min    ? std::min(a, b)
                                                                    : std::max(a, b));
  }
  return sum;
}

/// An index, the way that it was written, and the value of that at each point.
struct Sample {
  Index index;
  std::string text;
  std::vector<int64_t> values;
};

/// Random expressions over three axes, which are followed at every point of their domain.
class Samples {
 public:
  Samples(uint64_t seed, bool symbolic) : dice_(seed), factors_{2, 2, 3, 4, 6, 8, 12} {
    const Dim s = size_symbol("S", 1, 3);
    if (symbolic) {
      factors_ = {2, 3, s, s, s * 2, s + 1};
    }
    extents_ = {dice_.between(1, 5), dice_.one_of(factors_), dice_.one_of(factors_)};
    for (Point point{.symbol = 1}; point.symbol <= (symbolic ? 3 : 1); ++point.symbol) {
      const int64_t middle = point(extents_[1]);
      const int64_t inner = point(extents_[2]);
      for (int64_t flat = 0; flat < point(extents_.numel()); ++flat) {
        point.axes = {flat / inner / middle, flat / inner % middle, flat % inner};
        points_.push_back(point);
      }
    }
  }

  const std::vector<Point>& points() const { return points_; }
  const Shape& extents() const { return extents_; }

  Sample draw(int depth) {
    if (depth == 0) {
      const int axis = dice_.below(3);
      return tabulate(Index::axis(axis, extents_[axis]), fmt::format("i{}", axis),
                      [&](size_t i) { return points_[i].axes[axis]; });
    }
    const Sample a = draw(depth - 1);
    const Dim factor = dice_.one_of(factors_);
    switch (dice_.below(9)) {
      case 0:
        return divided(a, factor);
      case 1:
        return reduced(a, factor);
      case 2:
        return extreme(a, draw(dice_.below(depth)));
      case 3:
        return scaled_sum(a, dice_.one_of({-1, 1}), constant(dice_.between(-9, 9)));
      case 4:  // the digits of a reshape, put together in the same or in another way
        return scaled_sum(reduced(divided(a, factor), dice_.one_of(factors_)),
                          dice_.percent(70) ? factor : dice_.one_of(factors_), reduced(a, factor));
      case 5:
        return scaled_sum(divided(a, factor), dice_.percent(70) ? factor : -factor,
                          reduced(a, factor));
      default:
        return scaled_sum(a, dice_.percent(85) ? factor : -factor, draw(dice_.below(depth)));
    }
  }

 private:
  template <typename Function>
  Sample tabulate(Index index, std::string text, Function value) const {
    Sample sample{std::move(index), std::move(text)};
    for (size_t i = 0; i < points_.size(); ++i) {
      sample.values.push_back(value(i));
    }
    return sample;
  }
  Sample constant(int value) const {
    return tabulate(Index(value), fmt::to_string(value), [&](size_t) { return value; });
  }
  Sample scaled_sum(const Sample& a, const Dim& factor, const Sample& b) const {
    return tabulate(a.index * factor + b.index,
                    fmt::format("({}*({}) + {})", a.text, factor, b.text),
                    [&](size_t i) { return a.values[i] * points_[i](factor) + b.values[i]; });
  }
  Sample divided(const Sample& a, const Dim& divisor) const {
    return tabulate(a.index / divisor, fmt::format("({} / ({}))", a.text, divisor),
                    [&](size_t i) { return quotient(a.values[i], points_[i](divisor)); });
  }
  Sample reduced(const Sample& a, const Dim& divisor) const {
    return tabulate(a.index % divisor, fmt::format("({} % ({}))", a.text, divisor),
                    [&](size_t i) { return modulo(a.values[i], points_[i](divisor)); });
  }
  Sample extreme(const Sample& a, const Sample& b) {
    const bool least = dice_.percent(50);
    return tabulate(
        least ? min(a.index, b.index) : max(a.index, b.index),
        fmt::format("{}({}, {})", least ? "min" : "max", a.text, b.text),
        [&](size_t i) { return (a.values[i] < b.values[i]) == least ? a.values[i] : b.values[i]; });
  }

  Dice dice_;
  std::vector<Dim> factors_;
  Shape extents_;
  std::vector<Point> points_;
};

/// What the simplified index gets wrong at some point, if anything.
std::string fault_of(const Sample& sample, const std::vector<Point>& points) {
  const Index& index = sample.index;
  const schedule::Range range = index.range();
  const std::optional<Dim> stride = index.stride(2);
  for (size_t i = 0; i < points.size(); ++i) {
    const Point& at = points[i];
    const int64_t value = sample.values[i];
    if (value_at(index, at) != value) {
      return "its value";
    }
    if (value < at(range.low) || value > at(range.high)) {
      return "its range";
    }
    if (stride && at.axes[2] > 0 && value - sample.values[i - 1] != at(*stride)) {
      return "its stride";
    }
    const auto fixed = [&](const Atom& variable) { return Index(at.axes[variable.variable]); };
    if (i % 16 == 0 && index.substitute("S", at.symbol).substitute(fixed) != Index(value)) {
      return "a substitution";
    }
  }
  return "";
}

void expect_agreement_with_brute_force(bool symbolic, int count) {
  for (int seed = 0; seed < count; ++seed) {
    Samples samples(seed, symbolic);
    const Sample sample = samples.draw(2 + seed % (symbolic ? 3 : 4));
    ASSERT_EQ(fault_of(sample, samples.points()), "")
        << sample.text << " over " << samples.extents() << " is " << to_string(sample.index);
  }
}

TEST(Index, AgreesWithBruteForce) { expect_agreement_with_brute_force(false, 3000); }

TEST(Index, AgreesWithBruteForceForEveryValueOfASymbol) {
  expect_agreement_with_brute_force(true, 300);
}

TEST(Index, UndoesReshapesWhetherSizesAreConstantOrSymbolic) {
  for (const auto& [s, t] : {std::pair<Dim, Dim>{12, 5},
                             {size_symbol("S", 1, 4096), 5},
                             {size_symbol("S", 1, 4096), size_symbol("T", 1, 512)}}) {
    const Index i = Index::axis(0, 7);
    const Index j = Index::axis(1, s);
    const Index k = Index::axis(2, t);
    const Index flat = Index::axis(3, s * t * 7);
    const Index joined = (i * s + j) * t + k;
    const std::vector<std::pair<Index, Index>> rows{
        {(i * s + j) / s, i},
        {(i * s + j) % s, j},
        {joined / (s * t), i},
        {joined / t % s, j},
        {joined % (s * t), j * t + k},
        {(i * s + (Index(s - 1) - j)) / s, i},
        {flat / s * s + flat % s, flat},
        {flat / t % s * t + flat % t, flat % (s * t)},
        {(flat / (s * t) * s + flat / t % s) * t + flat % t, flat},
        {flat / s / t, flat / (s * t)},
        {flat % (s * t) % t, flat % t},
        {(j + s * 3) % s, j},
        {(j - s) / s, Index(-1)},
        {min(j, Index(s)), j},
        {max(j - s, Index(0)), Index(0)},
        {i + j - i, j},
    };
    for (const auto& [actual, expected] : rows) {
      EXPECT_EQ(to_string(actual), to_string(expected)) << "with " << s << " and " << t;
    }
  }
}

TEST(Index, KnowsItsAxesAndStrides) {
  const Index loaded = Index::variable(schedule::kFirstLoaded + 2, {0, 9});
  const Index index = Index::axis(0, 5) * -3 + Index::axis(2, 9) / 2 + loaded + Index::axis(3, 1);
  EXPECT_EQ(to_string(index), "i0*-3 + e2 + i2 / 2");
  EXPECT_EQ(index.axes(), 0b101 | schedule::kAnyLoaded);
  EXPECT_EQ((std::array{index.stride(0), index.stride(1), index.stride(2)}),
            (std::array<std::optional<Dim>, 3>{-3, 0, std::nullopt}));
}

std::vector<Index> coordinates_of(const Shape& shape) {
  std::vector<Index> coordinates;
  coordinates.reserve(shape.size());
  for (int axis = 0; axis < shape.rank(); ++axis) {
    coordinates.push_back(Index::axis(axis, shape[axis]));
  }
  return coordinates;
}

TEST(Layout, HoldsStridesInAnyOrder) {
  const Layout dense = Layout::dense({2, 3, 4}, std::array{1, 2, 0});
  EXPECT_EQ(dense, Layout::strided({2, 3, 4}, {1, 8, 2}));
  EXPECT_EQ(to_string(dense.address(coordinates_of({2, 3, 4}))), "i0 + i1*8 + i2*2");
  EXPECT_EQ(dense.order(), (std::vector{1, 2, 0}));
  EXPECT_EQ(dense.span(), 24);
  EXPECT_EQ(Layout::strided({3, 0}, {1, 1}).span(), 0);

  const Dim s = size_symbol("S", 1, 100);
  EXPECT_EQ(Layout::dense({s, s + 1}, std::array{0, 1}).span(), s * s + s);
}

TEST(Layout, BlocksGiveEachElementAnAddressOfItsOwn) {
  const Layout blocked{{{{4, 24}, {8, 1}}, {{3, 8}}}, 5};
  const Index address = blocked.address(coordinates_of({32, 3}));
  std::set<int64_t> addresses;
  for (int64_t flat = 0; flat < 96; ++flat) {
    addresses.insert(value_at(address, {{flat / 3, flat % 3}}));
  }
  EXPECT_EQ(addresses.size(), 96U);
  EXPECT_EQ(*addresses.begin(), 5);
  EXPECT_EQ(*addresses.rbegin() + 1, blocked.span());

  // A loop nest that follows the blocks divides nothing.
  const std::vector<Index> nest = coordinates_of({4, 8, 3});
  EXPECT_EQ(to_string(blocked.address(std::array{nest[0] * 8 + nest[1], nest[2]})),
            "i0*24 + i1 + i2*8 + 5");
}

TEST(Layout, SplittingAnAxisMovesNoElement) {
  const Layout whole = Layout::strided({12, 5}, {7, 1});
  Layout split = whole;
  split.split(0, 4);
  const std::vector<Index> nest = coordinates_of({3, 4, 5});
  EXPECT_EQ(split.address(nest), whole.address(std::array{nest[0] * 4 + nest[1], nest[2]}));
}

}  // namespace
}  // namespace frit::test
