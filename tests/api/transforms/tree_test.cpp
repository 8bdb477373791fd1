// What `compile`, `grad` and the optimizers take and return.

#include <map>
#include <optional>

#include <frit/frit.h>

#include "support/support.h"

namespace frit::test {
namespace {

using testing::AllOf;
using testing::ElementsAre;
using testing::Pair;
using X = const Tensor&;
using Weights = std::map<std::string, Tensor>;

enum class Sign : int8_t { Minus = -1, Plus = 1 };

struct Affine {
  Tensor weight;
  Tensor bias;
  double scale = 1;
  std::vector<Affine> next;
};
FRIT_STRUCT(Affine, weight, bias, scale, next);

template <typename T>
class Box {
 public:
  explicit Box(T value = {}) : value_(std::move(value)) {}
  const T& value() const { return value_; }

 private:
  T value_;
  friend FRIT_STRUCT(Box, value_);
};

Tensor point() { return tensor({1.0F, 3.0F, 2.0F}); }

Tensor through(const Affine& layer, X x) {
  Tensor y = x * layer.weight * layer.scale;
  y = layer.bias.defined() ? y + layer.bias : y;
  for (const Affine& next : layer.next) {
    y = through(next, y);
  }
  return y;
}

/// Compares the compiled function with the plain one for each number, and gives the traces made.
template <typename Function>
int traces_for(const Function& function, X x, const std::vector<int64_t>& numbers) {
  int traces = 0;
  const auto compiled = compile([&](X y, const Dim& n) {
    ++traces;
    return function(y, n);
  });
  for (const int64_t n : numbers) {
    EXPECT_THAT(compiled(x, n), IsCloseTo(function(x, n), 1e-5)) << n;
  }
  return traces;
}

TEST(Trees, KeysSelectTheTrace) {
  int traces = 0;
  const auto f = compile([&](const Weights& weights) {
    ++traces;
    Weights scaled;
    for (const auto& [name, weight] : weights) {
      scaled[name + "!"] = weight * (name.back() - '0');
    }
    return scaled;
  });
  EXPECT_THAT(f(Weights{{"a.long.name.2", point()}}),
              ElementsAre(Pair("a.long.name.2!", HasValues({2, 6, 4}))));
  EXPECT_THAT(f(Weights{{"a.long.name.2", -point()}}).begin()->second, HasValues({-2, -6, -4}));
  EXPECT_EQ(traces, 1);
  EXPECT_THAT(f(Weights{{"a.long.name.3", point()}}),
              ElementsAre(Pair("a.long.name.3!", HasValues({3, 9, 6}))));
  EXPECT_TRUE(f(Weights()).empty());
}

TEST(Trees, WhatIsAbsentSelectsTheTrace) {
  using Maybe = std::optional<Tensor>;
  const auto f = compile([](const Maybe& a, const Maybe& b) { return a ? Maybe(-*a) : b; });
  EXPECT_THAT(*f(point(), std::nullopt), HasValues({-1, -3, -2}));
  EXPECT_THAT(*f(std::nullopt, point()), HasValues({1, 3, 2}));
  EXPECT_FALSE(f(std::nullopt, std::nullopt).has_value());

  const auto g = compile([](X a, X b) { return std::array{b, a.defined() ? -a : a}; });
  EXPECT_THAT(g(point(), Tensor())[1], HasValues({-1, -3, -2}));
  EXPECT_THAT(g(Tensor(), point())[0], HasValues({1, 3, 2}));
  EXPECT_FALSE(g(Tensor(), point())[1].defined());
}

TEST(Trees, StructsGoInAndOut) {
  const auto f =
      compile([](const Box<Affine>& box, X x) { return topk(through(box.value(), x), 2); });
  Affine model{.weight = tensor(2.0F), .next = {{.weight = tensor(1.0F), .bias = tensor(0.5F)}}};
  EXPECT_THAT(f(Box(model), point()).values, HasValues({6.5, 4.5}));
  model.next[0].scale = -1;
  const TopK best = f(Box(model), point());
  EXPECT_THAT(best.values, HasValues({-1.5, -3.5}));
  EXPECT_THAT(compile([](const TopK& top) { return top.indices; })(best), HasValues({0, 2}));
}

TEST(Trees, APlainValueIsNeverStale) {
  const auto f = compile([](X x, int n, Sign sign, const std::string& op, bool keep) {
    const Tensor y = (op == "sum" ? sum(x, 0, keep) : max(x, 0, keep)) * n;
    return std::tuple(y * static_cast<int>(sign), n + 1, op + "!");
  });
  for (int pass = 0; pass < 2; ++pass) {
    EXPECT_THAT(f(point(), 2, Sign::Plus, "sum", false),
                testing::FieldsAre(HasValues({12}), 3, "sum!"));
    EXPECT_THAT(f(point(), -3, Sign::Plus, "sum", false),
                testing::FieldsAre(HasValues({-18}), -2, "sum!"));
    EXPECT_THAT(std::get<0>(f(point(), 2, Sign::Minus, "sum", false)), HasValues({-12}));
    EXPECT_THAT(std::get<0>(f(point(), 2, Sign::Plus, "max", false)), HasValues({6}));
    EXPECT_THAT(std::get<0>(f(point(), 2, Sign::Plus, "sum", true)), HasShape({1}));
  }
}

TEST(Trees, OnlyATreeThatIsGivenUpIsOverwritten) {
  const auto f = compile([](Weights cache, const Dim& position) {
    cache["keys"] = slice_update(cache["keys"], ones({1}), 0, position);
    return cache;
  });
  Weights cache{{"keys", tensor(std::vector<float>(4))}};
  const void* memory = cache["keys"].raw_data();
  EXPECT_THAT(f(cache, 2)["keys"], HasValues({0, 0, 1, 0}));
  for (const int position : {0, 1, 3}) {
    cache = f(std::move(cache), position);
  }
  EXPECT_THAT(cache["keys"], HasValues({1, 1, 0, 1}));
  EXPECT_EQ(cache["keys"].raw_data(), memory);
  EXPECT_THAT([&] { f(cache, 4); }, ThrowsIndexError());
}

TEST(DimArguments, APositionOrALengthIsTracedOnce) {
  const Tensor x = random_input({40, 8});
  const std::vector<int64_t> numbers{5, 6, 17, 30, 5};
  const auto attend = [](X keys, const Dim& position) {
    const Tensor seen =
        narrow(slice_update(keys, keys[0] * position, 0, position), 0, 0, position + 1);
    return matmul(softmax(matmul(seen, keys[position]), -1), seen);
  };
  const auto head = [](X y, const Dim& n) { return sum(slice(y, 0, 0, n), 0) / n; };
  const auto tail = [](X y, const Dim& n) { return mean(slice(y, 0, n), 0); };
  const auto ramp = [](X y, const Dim& n) { return narrow(y, 0, 0, n) * unsqueeze(arange(n), 1); };
  const auto ring = [](X y, const Dim& n) { return slice_update(y, -y[0], 0, n % 16); };
  EXPECT_EQ(traces_for(ring, x, numbers), 1);
  EXPECT_EQ(traces_for(attend, x, numbers), 1);
  EXPECT_EQ(traces_for(head, x, numbers), 1);
  EXPECT_EQ(traces_for(tail, x, numbers), 1);
  EXPECT_EQ(traces_for(ramp, x, numbers), 1);
  traces_for(head, x, {1, -2, 40, 41, INT64_MAX});

  const auto compiled = compile(attend);
  compiled(x, 3);
  EXPECT_EQ(kernels_compiled_by([&] { compiled(x, 21); }), 0);
}

TEST(DimArguments, AFunctionThatNeedsTheNumberGetsIt) {
  const auto repeat = [](Tensor y, const Dim& n) {
    for (int pass = 0; pass < n; ++pass) {
      y = y * 2;
    }
    return y;
  };
  EXPECT_EQ(traces_for(repeat, point(), {2, 3, 2, 0, 3}), 4);  // the first tries a symbol
  const auto failing = compile([](X x, const Dim& n) { return x * n * sum(x).item<float>(); });
  EXPECT_THAT([&] { failing(point(), 2); }, ThrowsError("cannot read a traced tensor"));
}

TEST(DimArguments, AComparisonHasTheAnswerOfEachCall) {
  EXPECT_EQ(
      traces_for([](X y, const Dim& n) { return n == 3 ? -y : y * n; }, point(), {2, 3, 4, 3}), 2);
  traces_for([](X y, const Dim& n) { return n % 2 != 0 ? -y : y * n; }, point(), {2, 3, 4, 5});
  traces_for([](X y, const Dim& n) { return y + ones({n}); }, point(), {3, 1});
  traces_for([](X y, const Dim& n) { return reshape(y, {n}); }, point(), {3, -1});
  const auto signed_by_length =
      compile([](X y, const Dim& n) { return n == y.size(0) ? y : -y; }, {{0, 0, "length"}});
  for (const int64_t length : {2, 3, 4}) {
    EXPECT_EQ(signed_by_length(ones({length}), 3)[0].item<float>(), length == 3 ? 1 : -1);
  }
}

TEST(DimArguments, AReturnedDimHasTheValueOfItsCall) {
  int traces = 0;
  const auto f = compile(
      [&](X x, const Dim& n) {
        ++traces;
        return std::tuple(x[n], x.size(0) * 100 + n, x.shape());
      },
      {{0, 0, "rows"}});
  for (const auto& [rows, n] : {std::pair(9, 2), {12, 7}, {5, 3}}) {
    const Tensor x = slice(random_input({rows, rows + 3}), 1, 0, 2);
    const auto [row, code, shape] = f(x, n);
    EXPECT_THAT(row, IsIdenticalTo(x[n]));
    EXPECT_EQ(code, rows * 100 + n);
    EXPECT_EQ(shape, x.shape());
  }
  EXPECT_EQ(traces, 1);
}

TEST(Trees, AGradientHasTheStructureOfItsArgument) {
  const auto loss = [](const Affine& model, X x) { return sum(through(model, x)); };
  const Affine model{.weight = tensor(2.0F), .scale = 3, .next = {{tensor(5.0F), tensor(0.0F)}}};
  for (const Affine& gradient : {grad(loss)(model, point()), compile(grad(loss))(model, point())}) {
    EXPECT_THAT(gradient.weight, HasValues({90}));
    EXPECT_FALSE(gradient.bias.defined());
    EXPECT_EQ(gradient.scale, 3);
    EXPECT_THAT(gradient.next.at(0).weight, HasValues({36}));
    EXPECT_THAT(gradient.next.at(0).bias, HasValues({3}));
  }
  const auto pick = [](const Weights& weights, const Dim& n) {
    return take(weights.at("table"), weights.at("order"))[n];
  };
  const Weights weights{{"order", tensor({2, 0, 1})}, {"table", point()}};
  EXPECT_THAT(compile(grad(pick))(weights, 1),
              ElementsAre(Pair("order", AllOf(HasDType(DType::Int32), HasValues({0, 0, 0}))),
                          Pair("table", HasValues({1, 0, 0}))));
}

TEST(Trees, ACotangentHasTheStructureOfTheResult) {
  const auto [best, pull_back] = vjp([](X x, int k) { return topk(x, k); }, point(), 2);
  EXPECT_THAT(pull_back({tensor({10.0F, 20.0F}), best.indices}),
              testing::FieldsAre(HasValues({0, 10, 20}), 2));
  const auto named = vjp([](X x) { return Weights{{"a", x}}; }, point()).second;
  EXPECT_THAT([&] { named({{"b", point()}}); }, ThrowsError("differ in structure"));
}

TEST(Trees, AnOptimizerUpdatesOneInPlace) {
  Weights weights{{"a", point()}, {"b", tensor(4.0F)}};
  const Tensor& a = weights["a"];
  const void* memory = a.raw_data();
  SGD optimizer(weights, {.learning_rate = 0.5});
  const Weights renamed{{"a", point()}, {"c", tensor(1.0F)}};
  EXPECT_THAT([&] { optimizer.step(weights, renamed); }, ThrowsError("a key"));
  optimizer.step(weights, {{"a", point()}, {"b", tensor(2.0F)}});
  EXPECT_THAT(weights, ElementsAre(Pair("a", HasValues({0.5, 1.5, 1})), Pair("b", HasValues({3}))));
  EXPECT_EQ(&weights["a"], &a);
  EXPECT_EQ(a.raw_data(), memory);
}

}  // namespace
}  // namespace frit::test
