/// The transforms and the optimizers, as a program uses them.

#include <future>

#include "api/finite_differences.h"
#include "frit/frit.h"
#include "support/support.h"

namespace frit::test {
namespace {

using testing::AllOf;
using testing::HasSubstr;
using testing::Not;
using X = const Tensor&;

Tensor point() { return tensor({1.0F, 2.0F, 3.0F}); }
Tensor cubes(X x) { return sum(x * x * x); }

TEST(Grad, TakesCollectionsAndPassesOtherValuesThrough) {
  using Nested = std::pair<Tensor, Tensors>;
  const auto function = [](const Nested& x, double scale) {
    return std::tuple(sum(x.first * x.second[0]) * scale, x.first + 1, 7);
  };
  const Nested input{point(), {tensor(2.0F), ones({2}, DType::Float16)}};
  const auto [gradient, extra, number] = grad(function)(input, 10);
  EXPECT_THAT(gradient.first, HasValues({20, 20, 20}));
  EXPECT_THAT(gradient.second[0], AllOf(HasShape({}), HasValues({60})));
  EXPECT_THAT(gradient.second[1], AllOf(HasDType(DType::Float16), HasValues({0, 0})));
  EXPECT_THAT(extra, HasValues({2, 3, 4}));
  EXPECT_EQ(number, 7);
  EXPECT_THAT(std::get<0>(value_and_grad(function)(input, 10).first), HasValues({120}));
}

TEST(Grad, KeepsTheUsesOfOneTensorApart) {
  const Tensor x = point();
  const Tensors both = grad([&](const Tensors& t) { return sum(t[0] * t[1] * t[1] * x); })({x, x});
  EXPECT_THAT(both[0], HasValues({1, 8, 27}));
  EXPECT_THAT(both[1], HasValues({2, 16, 54}));
  EXPECT_THAT(grad([](X t) { return sum(t * detach(t)); })(x), HasValues({1, 2, 3}));
}

TEST(Grad, HasTheDTypeOfItsInput) {
  EXPECT_THAT(grad(cubes)(point().to(DType::BFloat16)),
              AllOf(HasDType(DType::BFloat16), HasValues({3, 12, 27})));
}

TEST(Grad, AddsUpInFloat32) {
  const Tensor table = ones({2, 1}, DType::BFloat16);
  const Tensor rows = zeros({1024}, DType::Int64);
  EXPECT_THAT(grad([&](X x) { return sum(embedding(rows, x)); })(table), HasValues({1024, 0}));
  EXPECT_THAT(grad([](X x) { return sum(expand(x, {2, 1024})); })(table), HasValues({1024, 1024}));
}

TEST(Grad, Nests) {
  EXPECT_THAT(grad(grad(grad(cubes)))(tensor(5.0F)), HasValues({6}));
  // The inner derivative is in y alone, although y has the value of x.
  const auto outer = [](X x) { return x * grad([&](X y) { return x * y * y; })(x); };
  EXPECT_THAT(grad(outer)(tensor(2.0F)), HasValues({24}));
}

TEST(Grad, PullsBackSeveralResultsManyTimes) {
  const auto [results, pull_back] =
      vjp([](X a, X b) { return std::pair(a * b, a); }, point(), tensor(2.0F));
  EXPECT_THAT(results.first, HasValues({2, 4, 6}));
  for (const double scale : {1, 2}) {
    const auto [a, b] = pull_back({ones({3}) * scale, point()});
    EXPECT_THAT(a, HasValues({2 * scale + 1, 2 * scale + 2, 2 * scale + 3}));
    EXPECT_THAT(b, HasValues({6 * scale}));
  }
}

TEST(Grad, ComposesWithCompile) {
  int traces = 0;
  const auto compiled = compile(grad([&](X x) {
    ++traces;
    return cubes(x);
  }));
  EXPECT_THAT(compiled(point()), HasValues({3, 12, 27}));
  EXPECT_EQ(kernels_launched_by([&] { compiled(point()); }), 1);
  EXPECT_EQ(traces, 1);

  const auto inner = compile(cubes);
  EXPECT_THAT(inner(point()), HasValues({36}));
  EXPECT_THAT(grad(inner)(point()), HasValues({3, 12, 27}));
  const auto capturing = [](X w) { return compile([&](X x) { return sum(x * w); })(point()); };
  EXPECT_THAT(grad(capturing)(point()), HasValues({1, 2, 3}));
}

TEST(Grad, SurvivesReadsInsideTheFunction) {
  const auto function = [](X x) {
    eval(x);
    const Tensor squares = slice_update(x * x, x[0], 0, 1);
    eval(squares);
    const Tensor picked = diagonal(squares) * transpose(x)[1];
    return sum(picked).item<float>() > 0 ? sum(picked) : -sum(picked);
  };
  // With x = [[a, b], [c, d]] it is a * a * b + b * d.
  EXPECT_THAT(grad(function)(tensor({{1.0F, 2.0F}, {3.0F, 4.0F}})), HasValues({4, 5, 0, 2}));
}

TEST(Grad, FollowsALoopThatReadsItsStateInLinearTime) {
  const auto doubled = [](Tensor x) {
    while (sum(x).item<float>() < 0x1p60) {
      x = x + x;
    }
    return sum(x) * 0x1p-58;
  };
  EXPECT_LT(kernels_compiled_by([&] { EXPECT_THAT(grad(doubled)(point()), HasValues({1, 1, 1})); }),
            10);
}

TEST(Grad, FollowsAGraphThatIsFlushed) {
  const auto chain = [](Tensor x) {
    for (int step = 0; step < 4500; ++step) {
      x = -x;
    }
    return cubes(x);
  };
  EXPECT_THAT(grad(chain)(point()), HasValues({3, 12, 27}));
}

TEST(Grad, FollowsOtherThreads) {
  const auto compiled = compile(cubes);
  EXPECT_THAT(grad([&](X x) { return std::async(std::launch::async, compiled, x).get(); })(point()),
              HasValues({3, 12, 27}));
  const auto capturing = [](X w) {
    return std::async(std::launch::async, compile([&](X x) { return sum(x * w); }), point()).get();
  };
  EXPECT_THAT([&] { grad(capturing)(point()); }, ThrowsError("pass it as an argument"));
}

TEST(Grad, OfASliceThatMovesStopsCompiling) {
  const auto gradient = grad([](X x, int start) { return cubes(narrow(x, 0, start, 2)); });
  const Tensor x = tensor({1.0F, 1.0F, 1.0F, 1.0F, 1.0F, 2.0F, 3.0F});
  for (const int start : {1, 2}) {
    eval(gradient(x, start));
  }
  EXPECT_EQ(
      kernels_compiled_by([&] { EXPECT_THAT(gradient(x, 4), HasValues({0, 0, 0, 0, 3, 12, 0})); }),
      0);
}

TEST(Grad, OfAConvolutionScattersNothing) {
  const auto gradient =
      grad([](const Tensors& x) { return cubes(max_pool2d(conv2d(x[0], x[1], {}, 1, 1), 2)); });
  EXPECT_THAT(explain(gradient({random_input({2, 8, 12, 12}), random_input({8, 8, 3, 3})})),
              AllOf(HasSubstr("contract"), Not(HasSubstr("scatter"))));
}

TEST(Grad, RejectsWhatHasNoGradient) {
  const auto bits = [](X x) { return bitcast(x, DType::Int32) >> 1; };
  const auto pull_back = vjp([](X x) { return Tensors{x}; }, point()).second;
  const std::vector<std::pair<std::function<void()>, const char*>> mistakes = {
      {[] { grad(cubes)(tensor({1, 2})); }, "grad: input 0 is int32 [2]"},
      {[] { grad(cubes)(Tensor()); }, "undefined"},
      {[] { grad([](X x) { return argmax(x); })(point()); }, "result 0 is int64"},
      {[] { value_and_grad([](X x) { return x; })(point()); },
       "value_and_grad: the function returned shape [3]"},
      {[&] { grad([&](X x) { return sum(bitcast(bits(x), DType::Float32)); })(point()); },
       "bitcast: has no gradient"},
      {[&] { grad([&](X x) { return mean(bits(x)); })(point()); }, "bitcast: has no gradient"},
      {[&] { pull_back({ones({2})}); }, "its result's shape [3]"},
      {[&] { pull_back({}); }, "one tensor for each"},
  };
  for (const auto& [mistake, message] : mistakes) {
    EXPECT_THAT(mistake, ThrowsError(message));
  }
  EXPECT_THAT(grad([&](X x) { return sum(x) + mean(bits(detach(x))); })(point()),
              HasValues({1, 1, 1}));
}

void descend(Optimizer& optimizer, Tensors& parameters, int steps) {
  for (int step = 0; step < steps; ++step) {
    optimizer.set_learning_rate(0.1 / static_cast<double>(optimizer.steps() + 1));
    optimizer.step(parameters, grad([](const Tensors& x) { return cubes(x[0]); })(parameters));
  }
}

// The values are those of torch.optim after the same three steps, in float64.
TEST(Optimizers, TakeTheStepsOfPyTorch) {
  const Tensors start{tensor({0.5, -0.25})};
  const auto after_three = [&](Optimizer&& optimizer) {
    Tensors parameters = start;
    descend(optimizer, parameters, 3);
    return parameters[0];
  };
  EXPECT_THAT(after_three(SGD(start)), HasValues({0.38207331162109376, -0.2874007048069}, 1e-14));
  EXPECT_THAT(after_three(SGD(start, {.momentum = 0.9, .weight_decay = 0.1})),
              HasValues({0.30288544064, -0.2998917316924371}, 1e-14));
  EXPECT_THAT(after_three(SGD(start, {.momentum = 0.9, .nesterov = true})),
              HasValues({0.24606665523555338, -0.34666294202441494}, 1e-14));
  EXPECT_THAT(after_three(AdamW(start)),
              HasValues({0.31977926180819655, -0.4302344031261947}, 1e-14));
  EXPECT_THAT(
      after_three(AdamW(start, {.beta1 = 0.5, .beta2 = 0.9, .eps = 0.01, .weight_decay = 1})),
      HasValues({0.25801149013673585, -0.37677711915958395}, 1e-14));
  EXPECT_THAT(start[0], HasValues({0.5, -0.25}));
}

TEST(Optimizers, WorkInPlaceAndStopCompiling) {
  Tensors parameters{randn({40, 30})};
  AdamW optimizer(parameters);
  const auto addresses = [&] {
    const auto state = optimizer.state();
    return std::vector{parameters[0].raw_data(), state.at("0.exp_avg").raw_data(),
                       state.at("0.exp_avg_sq").raw_data()};
  };
  descend(optimizer, parameters, 2);
  const auto before = addresses();
  EXPECT_EQ(kernels_compiled_by([&] { descend(optimizer, parameters, 20); }), 0);
  const Tensors gradients{random_input({40, 30})};
  for (int step = 0; step < 2; ++step) {
    EXPECT_EQ(kernels_launched_by([&] { optimizer.step(parameters, gradients); }), 1);
    EXPECT_EQ(addresses(), before);
    EXPECT_EQ(stats().arena_bytes, 0);
  }
}

TEST(Optimizers, GoOnFromASavedState) {
  Tensors parameters{point().to(DType::Float16)};
  AdamW optimizer(parameters);
  descend(optimizer, parameters, 2);
  Tensors resumed = parameters;
  const auto state = optimizer.state();
  descend(optimizer, parameters, 2);

  AdamW other(resumed);
  other.load_state(state);
  descend(other, resumed, 2);
  EXPECT_THAT(resumed[0], AllOf(HasDType(DType::Float16), IsIdenticalTo(parameters[0])));
}

TEST(Optimizers, RejectMisuseAndChangeNothing) {
  Tensors parameters{point()};
  AdamW optimizer(parameters);
  const auto traced = compile([&](Tensors x) {
    optimizer.step(x, Tensors{x[0]});
    return x;
  });
  const std::vector<std::pair<std::function<void()>, const char*>> mistakes = {
      {[] { SGD(Tensors{tensor(1)}); }, "parameter 0 must be floating"},
      {[&] { SGD(parameters, {.nesterov = true}); }, "needs a momentum"},
      {[&] { AdamW(parameters, {.beta2 = 1}); }, "below 1"},
      {[&] { optimizer.set_learning_rate(-1); }, "learning rate"},
      {[&] { optimizer.step(parameters, {}); }, "with 0 gradients"},
      {[&] { optimizer.step(parameters, Tensors{ones({1})}); }, "gradient 0 is float32 [1]"},
      {[&] { optimizer.step(parameters, Tensors{take(point(), tensor({0, 1, 3}))}); },
       "out of range"},
      {[&] { traced(parameters); }, "call step outside"},
      {[&] { optimizer.load_state(SGD(parameters).state()); }, "another optimizer"},
      {[&] { optimizer.load_state(AdamW(Tensors{ones({2})}).state()); },
       "\"0.exp_avg\" of float32 [3]"},
  };
  for (const auto& [mistake, message] : mistakes) {
    EXPECT_THAT(mistake, ThrowsError(message));
  }
  EXPECT_EQ(optimizer.steps(), 0);
  EXPECT_THAT(parameters[0], HasValues({1, 2, 3}));
}

}  // namespace
}  // namespace frit::test
