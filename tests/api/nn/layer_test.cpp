// Activations, normalizations, attention and losses.
#include <algorithm>
#include <cmath>
#include <limits>
#include <numbers>
#include <set>

#include "api/loops.h"

namespace frit::test::loops {
namespace {

constexpr double kInfinity = std::numeric_limits<double>::infinity();
constexpr double kNaN = std::numeric_limits<double>::quiet_NaN();

double logistic(double x) { return 1 / (1 + std::exp(-x)); }

TEST(Activations, FollowTheirFormulas) {
  struct Case {
    const char* name;
    Tensor (*activation)(const Tensor&);
    double (*formula)(double);
  };
  const std::vector<Case> cases = {
      {"relu", relu, [](double x) { return x < 0 ? 0 : x; }},
      {"leaky_relu", [](auto& x) { return leaky_relu(x, 0.2); },
       [](double x) { return x < 0 ? 0.2 * x : x; }},
      {"gelu", [](auto& x) { return gelu(x); },
       [](double x) { return x * std::erfc(-x / std::numbers::sqrt2) / 2; }},
      {"gelu by tanh", [](auto& x) { return gelu(x, "tanh"); },
       [](double x) {
         const double inner = std::sqrt(2 / std::numbers::pi) * (x + 0.044715 * x * x * x);
         return x * (1 + std::tanh(inner)) / 2;
       }},
      {"sigmoid", sigmoid, logistic},
      {"silu", silu, [](double x) { return x * logistic(x); }},
      {"softplus", [](auto& x) { return softplus(x, 2, 5); },
       [](double x) { return 2 * x > 5 ? x : std::log1p(std::exp(2 * x)) / 2; }},
      {"elu", [](auto& x) { return elu(x, 3); },
       [](double x) { return x > 0 ? x : 3 * std::expm1(x); }},
      {"hardsigmoid", hardsigmoid, [](double x) { return std::clamp(x / 6 + 0.5, 0.0, 1.0); }},
      {"hardswish", hardswish, [](double x) { return x * std::clamp(x / 6 + 0.5, 0.0, 1.0); }},
  };
  const std::vector<double> points = {-1000, -90, -5, -2.5, -0.5, 0, 0.25, 1, 2.75, 4, 90, kNaN};
  const std::vector<std::pair<DType, double>> tolerances = {
      {DType::Float16, 1e-3}, {DType::Float32, 1e-6}, {DType::Float64, 1e-14}};
  for (const auto& [name, activation, formula] : cases) {
    std::vector<double> expected(points.size());
    std::ranges::transform(points, expected.begin(), formula);
    for (const auto& [dtype, tolerance] : tolerances) {
      EXPECT_THAT(activation(input_of(points, {points.size()}, dtype)),
                  AllOf(HasDType(dtype), HasValues(expected, tolerance)))
          << name;
    }
  }
  EXPECT_THAT(relu(tensor({-2, 3})), AllOf(HasDType(DType::Int32), HasValues({0, 3})));
  EXPECT_THAT(sigmoid(tensor({0})), AllOf(HasDType(DType::Float32), HasValues({0.5})));
}

double log_softmax_at(const Tensor& logits, Index at, int axis) {
  const Array x(logits);
  const double own = x[at];
  double total = 0;
  for (at[axis] = 0; at[axis] < logits.size(axis); ++at[axis]) {
    total += std::exp(x[at] - own);
  }
  return -std::log(total);
}

TEST(Activations, SoftmaxNormalizesAnyAxisWithoutOverflow) {
  const Tensor x = random_input({3, 4, 11}, DType::Float32, {.low = 995, .high = 1000});
  for (const int axis : {0, 1, 2}) {
    const auto expected = [&](const Index& at) { return log_softmax_at(x, at, axis); };
    EXPECT_THAT(log_softmax(x, axis), follows(x.shape(), expected));
    EXPECT_THAT(softmax(x, axis - 3),
                follows(x.shape(), [&](const Index& at) { return std::exp(expected(at)); }));
  }
  EXPECT_THAT(softmax(input_of({-kInfinity, 7, -kInfinity, -kInfinity}, {2, 2})),
              HasValues({0, 1, kNaN, kNaN}));
  EXPECT_THAT(softmax(tensor(7.F)), AllOf(HasShape({}), HasValues({1})));
  EXPECT_THAT(softmax(ones({2, 0})), AllOf(HasShape({2, 0}), HasValues({})));
}

/// Normalizes together the elements that `group_of` gives the same number.
std::function<double(const Index&)> standardized(
    const Tensor& input, const std::function<int64_t(const Index&)>& group_of, double eps,
    bool centered = true) {
  return [=, x = Array(input)](const Index& at) {
    double count = 0;
    double total = 0;
    double squares = 0;
    for (const Index& other : indices_of(input.shape())) {
      if (group_of(other) == group_of(at)) {
        ++count;
        total += x[other];
        squares += x[other] * x[other];
      }
    }
    const double mean = centered ? total / count : 0;
    return (x[at] - mean) / std::sqrt(squares / count - mean * mean + eps);
  };
}

TEST(Normalizations, FollowTheirDefinitions) {
  const Tensor x = random_input({2, 6, 5});
  const auto by_sample = [](const Index& at) { return at[0]; };
  const auto by_row = [](const Index& at) { return at[0] * 6 + at[1]; };
  const auto by_group = [](const Index& at) { return at[0] * 2 + at[1] / 3; };
  const auto by_channel = [](const Index& at) { return at[1]; };
  const auto affine = [&](const auto& plain, const Array& weight, const Array& bias) {
    return follows(x.shape(), [&](const Index& at) { return plain(at) * weight[at] + bias[at]; });
  };
  const Tensor plane = random_input({6, 5});
  const Tensor w = random_input({6});
  const Tensor b = random_input({6});
  const Array channel_w(unsqueeze(w, 1));
  const Array channel_b(unsqueeze(b, 1));

  EXPECT_THAT(layer_norm(x, plane[0], plane[1]),
              affine(standardized(x, by_row, 1e-5), plane[0], plane[1]));
  EXPECT_THAT(layer_norm(x, {6, 5}, {}, plane, 0.5),
              affine(standardized(x, by_sample, 0.5), ones({}), plane));
  EXPECT_THAT(rms_norm(x, plane[0], 0.5),
              affine(standardized(x, by_row, 0.5, false), plane[0], zeros({})));
  EXPECT_THAT(rms_norm(x, {6, 5}), follows(x.shape(), standardized(x, by_sample, 0, false)));
  EXPECT_THAT(group_norm(x, 2, w, b),
              affine(standardized(x, by_group, 1e-5), channel_w, channel_b));
  EXPECT_THAT(batch_norm(x, {}, {}, w, b),
              affine(standardized(x, by_channel, 1e-5), channel_w, channel_b));
  const Tensor rows = input_of({3, 4, 0, 0}, {2, 2});
  EXPECT_THAT(batch_norm(rows, tensor({1.F, 2.F}), tensor({3.F, 15.F}), {}, {}, 1.0),
              HasValues({1, 0.5, -0.5, -0.5}, kTolerance));
  EXPECT_THAT(normalize(rows), HasValues({0.6, 0.8, 0, 0}, kTolerance));
  EXPECT_THAT(normalize(rows, 1, 0), HasValues({1, 1, 0, 0}, kTolerance));
}

TEST(Normalizations, SurviveALargeMeanAndNarrowFloats) {
  EXPECT_THAT(layer_norm(input_of({1e6 - 1, 1e6 + 1}, {2})), HasValues({-1, 1}, kTolerance));
  // The squares overflow float16.
  EXPECT_THAT(layer_norm(input_of({-1000, 1000}, {2}, DType::Float16)),
              AllOf(HasDType(DType::Float16), HasValues({-1, 1})));
}

/// Attention over [H, L, E] and [G, S, E], with `bias` added to the scaled scores.
TensorMatcher attends(const Tensor& query, const Tensor& key, const Tensor& value, double scale,
                      const std::function<double(int64_t, int64_t, int64_t)>& bias) {
  const Array q(query);
  const Array k(key);
  const Array v(value);
  return follows({query.size(0), query.size(1), value.size(2)}, [&](const Index& at) {
    const int64_t group = at[0] / (query.size(0) / key.size(0));
    double weights = 0;
    double total = 0;
    for (int64_t s = 0; s < key.size(1); ++s) {
      double score = 0;
      for (int64_t e = 0; e < key.size(2); ++e) {
        score += q[{at[0], at[1], e}] * k[{group, s, e}];
      }
      const double weight = std::exp(score * scale + bias(at[0], at[1], s));
      weights += weight;
      total += weight * v[{group, s, at[2]}];
    }
    return weights == 0 ? 0 : total / weights;
  });
}

TEST(Attention, FollowsItsDefinitionWithEachMaskAndSharedHeads) {
  const Tensor q = random_input({4, 5, 16});
  const Tensor added = random_input({4, 1, 7});
  const Array bias(added);
  for (const int groups : {4, 2, 1}) {
    SCOPED_TRACE(groups);
    const Tensor k = random_input({groups, 7, 16});
    const Tensor v = random_input({groups, 7, 3});
    EXPECT_THAT(
        scaled_dot_product_attention(q, k, v, {}, 0, true),
        attends(q, k, v, 0.25, [](auto, auto l, auto s) { return s <= l ? 0 : -kInfinity; }));
    EXPECT_THAT(scaled_dot_product_attention(q, k, v, added, 0, false, 0.1),
                attends(q, k, v, 0.1, [&](auto h, auto l, auto s) { return bias[{h, l, s}]; }));
    // The first query is left with no key.
    EXPECT_THAT(
        scaled_dot_product_attention(q, k, v, tril(ones({5, 7}, DType::Bool), -1)),
        attends(q, k, v, 0.25, [](auto, auto l, auto s) { return s < l ? 0 : -kInfinity; }));
  }
}

TEST(Attention, DropoutZeroesOrRescalesEachWeight) {
  const Tensor weights =
      scaled_dot_product_attention(zeros({16, 1}), zeros({4, 1}), eye(4), {}, 0.5);
  const std::vector<double> values = values_of(weights);
  EXPECT_EQ(std::set(values.begin(), values.end()), (std::set{0.0, 0.5}));
}

TEST(Embedding, PicksRowsAndChecksIndices) {
  const Tensor table = input_of({1, 2, 3, 4, 5, 6}, {3, 2});
  EXPECT_THAT(embedding(tensor({{2, 0}, {1, 2}}), table),
              AllOf(HasShape({2, 2, 2}), HasValues({5, 6, 1, 2, 3, 4, 5, 6})));
  for (const int index : {-1, 3}) {
    EXPECT_THAT([&] { eval(embedding(tensor({index}), table)); }, ThrowsIndexError());
  }
}

TEST(Losses, OfClassesWeighIgnoreAndSmooth) {
  const Tensor logits = random_input({2, 4, 3});
  const Tensor target = input_of({0, 3, -100, 1, 1, 2}, {2, 3}, DType::Int64);
  const Tensor weight = input_of({1, 2, 3, 4}, {4});
  const Array classes(target);
  const auto cost = [&](const Index& at, int64_t c) {
    return -(c + 1) * log_softmax_at(logits, {at[0], c, at[1]}, 1);
  };
  for (const double smoothing : {0.0, 0.2}) {
    double total = 0;
    const auto loss = [&](const Index& at) {
      const double spread = (cost(at, 0) + cost(at, 1) + cost(at, 2) + cost(at, 3)) / 4;
      const double value =
          classes[at] < 0 ? 0 : std::lerp(cost(at, std::llround(classes[at])), spread, smoothing);
      total += value;
      return value;
    };
    const auto reduce = [&](Reduction reduction) {
      return cross_entropy(logits, target, weight, -100, reduction, smoothing);
    };
    EXPECT_THAT(reduce(Reduction::None), follows({2, 3}, loss));
    EXPECT_THAT(reduce(Reduction::Sum), HasValues({total}, kTolerance));
    EXPECT_THAT(reduce(Reduction::Mean), HasValues({total / (1 + 4 + 2 + 2 + 3)}, kTolerance));
  }
}

TEST(Losses, HaveKnownValues) {
  const Tensor x = input_of({-1, -2, -3, -4}, {2, 2});
  const double log2 = std::numbers::ln2;
  EXPECT_THAT(nll_loss(x, tensor({1, 0})), HasValues({2.5}));
  EXPECT_THAT(nll_loss(x[1], tensor(1), Reduction::None), AllOf(HasShape({}), HasValues({4})));
  EXPECT_THAT(nll_loss(x, tensor({0, 0}), {}, 0), HasValues({kNaN}));
  EXPECT_THAT(cross_entropy(log(tensor({{1.F, 3.F}})), tensor({{0.5F, 0.5F}})),
              HasValues({2 * log2 - std::log(3) / 2}, kTolerance));
  EXPECT_THAT(mse_loss(x, tensor({-1.F, 0.F})), HasValues({6}));
  EXPECT_THAT(l1_loss(x, zeros({}), Reduction::Sum), HasValues({10}));

  const Tensor logits = tensor({0.F, 0.F, 200.F, -200.F, 200.F});
  const Tensor target = tensor({1.F, 0.5F, 0.F, 1.F, 1.F});
  EXPECT_THAT(binary_cross_entropy_with_logits(logits, target, Reduction::None),
              HasValues({log2, log2, 200, 200, 0}, kTolerance));
  EXPECT_THAT(
      binary_cross_entropy_with_logits(logits, target, tensor(2.F), Reduction::None, tensor(3.F)),
      HasValues({6 * log2, 4 * log2, 400, 1200, 0}, kTolerance));
  EXPECT_THAT([&] { eval(cross_entropy(x, tensor({0, 2}))); }, ThrowsIndexError());
}

TEST(Layers, RefuseMisuse) {
  const Tensor x = ones({2, 6});
  const Tensor integers = ones({2, 6}, DType::Int32);
  const Tensor heads = ones({3, 2, 6});
  expect_refusals({
      {[&] { gelu(x, "fast"); }, R"("none" or "tanh")"},
      {[&] { softmax(x, 2); }, "softmax: axis 2 is out of range"},
      {[&] { layer_norm(integers); }, "must be floating, not int32"},
      {[&] { layer_norm(x, {2}); }, "the normalized shape [2]"},
      {[&] { layer_norm(x, ones({5})); }, "the weight must have shape [6], not [5]"},
      {[&] { group_norm(x, 4); }, "do not split into 4 groups"},
      {[&] { batch_norm(x[0]); }, "must be [N, C, ...]"},
      {[&] { batch_norm(x, x[0]); }, "both the mean and the variance"},
      {[&] { embedding(x, integers); }, "takes integer indices and then a weight"},
      {[&] { scaled_dot_product_attention(x, transpose(x), x); }, "must be [..., L, E]"},
      {[&] { scaled_dot_product_attention(heads, ones({2, 2, 6}), x); }, "not a multiple"},
      {[&] { scaled_dot_product_attention(x, x, x, x); }, "does not broadcast to [2, 2]"},
      {[&] { scaled_dot_product_attention(x, x, x, integers); }, "bool or floating"},
      {[&] { nll_loss(x, ones({2})); }, "must hold integers"},
      {[&] { cross_entropy(x, integers); }, "the target must have shape [2]"},
      {[&] { cross_entropy(x, x, {}, 0, Reduction::Sum, 2); }, "smoothing must be from 0 to 1"},
      {[&] { mse_loss(x[0], x); }, "does not broadcast to [6]"},
  });
}

}  // namespace
}  // namespace frit::test::loops
