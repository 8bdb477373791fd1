// What `eval` computes, what it leaves lazy, what it overwrites and what it caches.

#include <malloc.h>

#include <frit/frit.h>

#include "support/support.h"

namespace frit::test {
namespace {

using testing::AllOf;
using testing::HasSubstr;

/// Unlike the seeded inputs, it lies in memory that frit owns.
Tensor owned_zeros(const Shape& shape) { return tensor(std::vector<float>(shape.numel()), shape); }

/// Makes batches of 1 MiB, and counts those that are alive.
class Batches {
 public:
  static constexpr int kRows = 256;
  static constexpr int kColumns = 1024;

  /// All ones.
  Tensor next() {
    most_alive = std::max(most_alive, ++alive_);
    const auto values = std::make_shared<std::vector<float>>(kRows * kColumns, 1);
    return from_blob(values->data(), {kRows, kColumns}, DType::Float32,
                     [this, values](void* /*unused*/) { --alive_; });
  }

  int most_alive = 0;

 private:
  int alive_ = 0;
};

TEST(Backlog, AnUnreadTotalKeepsFewOfItsTermsAlive) {
  const Tensor labels = tensor(std::vector<int64_t>(Batches::kRows));
  const std::vector<std::pair<std::function<Tensor(const Tensor&)>, double>> terms{
      {[&](const Tensor& x) { return sum(argmax(x, 1) == labels); }, Batches::kRows},
      {[](const Tensor& x) { return x; }, 1},
      {[](const Tensor& x) { return x[3][5]; }, 1},
      {[](const Tensor& x) { return max(x) + mean(x) + min(transpose(x)); }, 3},
  };
  for (const auto& [term, value] : terms) {
    Batches batches;
    Tensor total = tensor(0);
    for (int batch = 0; batch < 200; ++batch) {
      total = total + term(batches.next());
    }
    EXPECT_LT(batches.most_alive, 64) << value;
    EXPECT_THAT(max(total), HasValues({200 * value}));
  }
}

TEST(Backlog, SmallUnreadResultsKeepFewOfTheirInputsAlive) {
  Batches batches;
  std::vector<Tensor> results;
  const Tensor bad = take(batches.next(), tensor({-9999}), 0);
  const int64_t compiled = kernels_compiled_by([&] {
    for (int batch = 0; batch < 200; ++batch) {
      results.push_back(mean(batches.next() * 2));
    }
  });
  EXPECT_LT(batches.most_alive, 64);
  EXPECT_LT(compiled, 6);
  EXPECT_THAT(results, testing::Each(HasValues({2})));
  EXPECT_THAT([&] { eval(bad); }, ThrowsIndexError("index -9999"));
}

TEST(Backlog, WeightsThatAreHeldAnywayCutNoGraph) {
  Batches batches;
  std::vector<Tensor> weights;
  Tensor x = owned_zeros({2, Batches::kColumns});
  const auto add_layers = [&] {
    for (int layer = 0; layer < 100; ++layer) {
      x = x + mean(linear(x, weights.emplace_back(batches.next())));
    }
  };
  EXPECT_EQ(kernels_launched_by(add_layers), 0);
}

TEST(Eval, AHeldValueThatIsReadInPartsIsComputedOnlyAFewTimes) {
  const std::vector<std::function<Tensor(const Tensor&)>> makers{
      [](const Tensor& x) { return softmax(x, 0); },
      [](const Tensor& x) { return transpose(softmax(x, 1)); },
      [](const Tensor& x) { return softmax(zeros_like(x), 0) * 1.5 / 1.5; },
  };
  for (const auto& make : makers) {
    const Tensor p = make(owned_zeros({16, 16}));
    for (int row = 0; row < 3; ++row) {
      EXPECT_THAT(sum(p[row]), HasValues({1}));
    }
    const auto read_the_rest = [&] {
      for (int row = 3; row < 16; ++row) {
        EXPECT_EQ(p[row][0].item<float>(), 1.0F / 16);
      }
    };
    EXPECT_EQ(kernels_launched_by(read_the_rest), 0);
  }
}

TEST(Eval, AHeldValueThatIsCheapOrHugeStaysLazy) {
  const Tensor cheap = owned_zeros({16}) + 1;
  const Tensor total = sum(cheap);
  const Tensor huge = expand(total, {int64_t{1} << 44}) + 1;
  for (int place = 0; place < 5; ++place) {
    EXPECT_THAT(huge[place], HasValues({17}));
    EXPECT_THAT(cheap[place], HasValues({1}));
  }
  EXPECT_TRUE(total.is_evaluated());
  EXPECT_FALSE(cheap.is_evaluated() || huge.is_evaluated());
}

TEST(Eval, LeavesOtherHandlesLazy) {
  const Tensor doubled = tensor({1.0F, 2.0F}) * 2;
  const Tensor y = doubled + 1;
  EXPECT_EQ(kernels_launched_by([&] { eval(y, y); }), 1);
  EXPECT_EQ(kernels_launched_by([&] { eval(y); }), 0);
  EXPECT_FALSE(doubled.is_evaluated());
  EXPECT_THAT(y, HasValues({3, 5}));
  EXPECT_THAT(doubled, HasValues({2, 4}));
}

TEST(Eval, ViewsOfAnEvaluatedBaseShareItsStorage) {
  const Tensor base = tensor({{1, 2, 3}, {4, 5, 6}}) + 1;
  const Tensor view = flip(transpose(slice(base, 1, 1)), 0);
  eval(base);
  EXPECT_EQ(kernels_launched_by([&] { eval(view); }), 0);
  EXPECT_EQ(view.data<int>(), base.data<int>() + 2);
  EXPECT_EQ(view.strides(), (Strides{-1, 3}));
  EXPECT_EQ(view.to_vector<int>(), (std::vector{4, 7, 3, 6}));
}

TEST(Eval, MisuseNamesItsCause) {
  const Tensor x = tensor({1.0F, 2.0F});
  EXPECT_THAT([&] { x.item<float>(); }, ThrowsError("has 2 elements"));
  EXPECT_THAT([&] { x.to_vector<double>(); }, ThrowsError("float32 as float64"));
  EXPECT_THAT([&] { eval(x, Tensor()); }, ThrowsError("undefined"));
  EXPECT_THAT([&] { eval(placeholder({2}, x.dtype(), x.device()) + x); }, ThrowsError("traced"));
  EXPECT_THAT([&] { eval(x.to(Device::cuda(99)).to(Device::cpu())); }, ThrowsError("cuda: "));
}

TEST(Eval, OnlyScalarsAndGeneratedValuesGoWithAnotherDevice) {
  const Device gpu = Device::cuda(1);
  const Tensor x = placeholder({4}, DType::Float32, gpu);
  const Tensor on_host = tensor({1.0F, 2.0F, 3.0F, 4.0F}).to(Device::cpu());
  const Tensor evaluated = arange(4);
  eval(evaluated);
  for (const Tensor& other :
       {arange(4), randn({4}), sum(on_host), expand(tensor(2), {4}), arange(4) * sum(on_host)}) {
    EXPECT_EQ((other + x).device(), gpu);
  }
  for (const Tensor& other : {on_host, evaluated, zeros({4}).to(Device::cuda(2))}) {
    EXPECT_THAT([&] { other + x; }, ThrowsError("move one with to(device)"));
  }
  const ProgramSpec crossing{.inputs = {{x}}, .outputs = {{x.to(Device::cpu())}}};
  EXPECT_THAT([&] { Program{crossing}; }, ThrowsError("runs on one device"));
}

TEST(Eval, ExplainRunsNothing) {
  const Tensor y = softmax(random_input({4, 19}), -1);
  std::string text;
  EXPECT_EQ(kernels_compiled_by([&] { text = explain(y); }), 0);
  EXPECT_THAT(text, AllOf(HasSubstr("cluster"), HasSubstr("arena")));
  EXPECT_FALSE(y.is_evaluated());
  eval(y);
  EXPECT_THAT(explain(y), HasSubstr("nothing to compute"));
}

TEST(Eval, ExplainShowsWhatACopyToAnotherDeviceWaitsFor) {
  const Tensor y = softmax(random_input({4, 19}), -1);
  EXPECT_THAT(explain(y.to(Device::cuda(99))), HasSubstr("cluster"));
}

TEST(Eval, BorrowedMemoryIsReleasedWithNoLockHeld) {
  const std::vector<float> values{1, 2};
  float seen = 0;
  const auto release = [&](void* /*unused*/) { seen = sum(tensor(values)).item<float>(); };
  const Tensor y = from_blob(values.data(), {2}, DType::Float32, release) * 2;
  EXPECT_THAT(y, HasValues({2, 4}));
  EXPECT_EQ(seen, 3);
}

TEST(Eval, AChainOfAMillionOpsNeedsLittleMemoryAndFewCompiles) {
  constexpr int kOps = 1'000'000;
  const auto heap_bytes = [] { return static_cast<int64_t>(mallinfo2().uordblks); };
  const int64_t before = heap_bytes();
  Tensor x = tensor({0, 5});
  const int64_t compiled = kernels_compiled_by([&] {
    for (int op = 0; op < kOps; ++op) {
      x = x + 1;
    }
    EXPECT_LT(heap_bytes() - before, 64 << 20);
    EXPECT_THAT(x, HasValues({kOps, kOps + 5}));
  });
  EXPECT_LT(compiled, 40);
}

TEST(Eval, ALongChainOfViewsIsWalkedAndFreedWithoutRecursion) {
  const Tensor base = tensor({{1, 2}, {3, 4}}) + 1;
  Tensor view = base;
  for (int op = 0; op < 100'001; ++op) {
    view = transpose(view);
  }
  eval(base);
  EXPECT_THAT(view, HasValues({2, 4, 3, 5}));
}

TEST(Caches, AGraphSeenBeforeSkipsTheCompiler) {
  eval(tanh(random_input({3, 41})) * 3);
  const Stats before = stats();
  const Label label("another name");
  EXPECT_THAT(tanh(random_input({3, 41})) * 3, MatchesReference());
  EXPECT_EQ(stats().compile_seconds, before.compile_seconds);
}

TEST(Caches, StridesAndAttributesSelectTheProgram) {
  for (const Striding striding : kAllStridings) {
    const Tensor x = random_input({5, 5}, DType::Float32, {.striding = striding});
    EXPECT_THAT(sum(x, 0), MatchesReference()) << to_string(striding);
    EXPECT_THAT(sum(x, 1), MatchesReference()) << to_string(striding);
  }
}

TEST(Caches, EqualKernelsCompileOnce) {
  const auto layers = [](int count) {
    Tensor x = random_input({3, 43});
    for (int layer = 0; layer < count; ++layer) {
      x = contiguous(sin(x));
    }
    eval(x);
  };
  EXPECT_EQ(kernels_compiled_by([&] { layers(12); }), 1);
  EXPECT_EQ(kernels_compiled_by([&] { layers(5); }), 0);
}

TEST(Caches, AScalarThatChangesStopsCausingCompiles) {
  const Tensor x = input_of({1, 2, 3, 4, 5, 6, 7}, {7, 1, 1});
  const auto step = [&](double rate) {
    EXPECT_THAT(sum(x * rate + 3), HasValues({28 * rate + 21}));
  };
  step(1);
  step(2);
  const Stats before = stats();
  for (const double rate : {0.5, 1.0, 0.0, -4.0}) {
    step(rate);
  }
  EXPECT_EQ(stats().compile_seconds, before.compile_seconds);
}

TEST(Caches, ALoopWhoseStateIsNeverReadStopsCompiling) {
  const std::vector<std::function<Tensor(const Tensor&, int)>> steps{
      [](const Tensor& x, int /*pass*/) { return x + 1; },
      [](const Tensor& x, int pass) { return roll(x + 1, pass + 1, 0); },
      [](const Tensor& x, int /*pass*/) { return concat({slice(x, 0, 1), tensor({23.0F})}, 0); },
  };
  for (const auto& step : steps) {
    Tensor x = owned_zeros({23});
    Stats settled;
    for (int pass = 0; pass < 12; ++pass) {
      settled = pass == 6 ? stats() : settled;
      x = step(x, pass);
      EXPECT_EQ(sum(x).item<float>(), 23 * (pass + 1));
    }
    EXPECT_EQ(stats().compile_seconds, settled.compile_seconds);
  }
}

TEST(Caches, ManyPartsThatDifferInAConstantShareAKernel) {
  std::vector<float> values;
  std::vector<Tensor> parts;
  for (int part = 0; part < 1000; ++part) {
    values.push_back(static_cast<float>(part));
    parts.push_back(full({}, values.back()));
  }
  EXPECT_LT(kernels_compiled_by([&] { EXPECT_EQ(stack(parts, 0).to_vector<float>(), values); }),
            70);
}

TEST(Caches, NewRandomNumbersNeedNoCompile) {
  const std::vector<float> first = rand({47}).to_vector<float>();
  EXPECT_EQ(kernels_compiled_by([&] { EXPECT_NE(rand({47}).to_vector<float>(), first); }), 0);
}

TEST(InPlace, AppendingToACacheKeepsItsMemoryAndStopsCompiling) {
  constexpr int kRows = 12;
  Tensor cache = owned_zeros({kRows, 8});
  const void* memory = cache.raw_data();
  int64_t compiled = 0;
  for (int row = 0; row < kRows; ++row) {
    compiled = stats().kernels_compiled;
    cache = slice_update(cache, full({1, 8}, row + 2.0), 0, row);
    EXPECT_THAT(sum(cache), HasValues({4.0 * (row + 1) * (row + 4)}));
    ASSERT_TRUE(cache.is_evaluated());
    EXPECT_EQ(cache.raw_data(), memory);
    EXPECT_TRUE(row < 2 || stats().kernels_compiled == compiled);
  }
}

TEST(InPlace, AnUpdateMayReadViewsOfItsOwnBase) {
  Tensor x = tensor({1, 2, 3, 4, 5, 6});
  const void* memory = x.raw_data();
  const Tensor doubled = slice(x, 0, 1, 2) * 2;
  x = slice_update(x, flip(slice(x, 0, 0, 3), 0), 0, 1);
  EXPECT_THAT(x, HasValues({1, 3, 2, 1, 5, 6}));
  EXPECT_NE(x.raw_data(), memory);  // `doubled` can still read the old value
  EXPECT_THAT(doubled, HasValues({4}));

  memory = x.raw_data();
  x = slice_update(x, flip(slice(x, 0, 0, 3), 0), 0, 1);
  EXPECT_THAT(x, HasValues({1, 2, 3, 1, 5, 6}));
  EXPECT_EQ(x.raw_data(), memory);
}

TEST(InPlace, WhateverCanStillReadTheOldValueKeepsIt) {
  const std::vector<std::function<Tensor(const Tensor&)>> readers{
      [](const Tensor& old) { return old; },
      [](const Tensor& old) { return reshape(old, {2, 2}); },
      [](const Tensor& old) { return -old; },
  };
  for (const auto& reader : readers) {
    Tensor cache = owned_zeros({4});
    const Tensor older = reader(cache);
    cache = slice_update(cache, tensor({7.0F}), 0, 1);
    EXPECT_THAT(cache, HasValues({0, 7, 0, 0}));
    EXPECT_THAT(older, HasValues({0, 0, 0, 0}));
  }
}

TEST(InPlace, ALazyHandleBetweenTheInputAndTheUpdateKeepsItsValue) {
  const Tensor between = owned_zeros({4}) + 1;
  EXPECT_THAT(slice_update(between, tensor({7.0F}), 0, 1), HasValues({1, 7, 1, 1}));
  EXPECT_THAT(between, HasValues({1, 1, 1, 1}));
}

TEST(InPlace, BorrowedMemoryIsNeverWritten) {
  const std::vector<float> values{1, 2, 3};
  const Tensor updated = slice_update(from_blob(values.data(), {3}), tensor({7.0F}), 0, 1);
  EXPECT_THAT(updated, HasValues({1, 7, 3}));
  EXPECT_EQ(values[1], 2);
}

TEST(Failure, AFailedAllocationLosesNothing) {
  constexpr int64_t kHuge = int64_t{1} << 50;
  const Tensor cache = slice_update(owned_zeros({3}), tensor({7.0F}), 0, 1);
  const Tensor huge = expand(sum(cache), {kHuge}) + 1;
  const CallMatcher names_the_bytes = ThrowsError(std::to_string(4 * kHuge) + " bytes");
  EXPECT_THAT([&] { eval(huge); }, names_the_bytes);
#if !defined(__SANITIZE_ADDRESS__) && !defined(__SANITIZE_THREAD__)  // whose `new` aborts
  EXPECT_THAT([&] { expand(tensor(1.0F), {kHuge}).to_vector<float>(); }, names_the_bytes);
#endif
  EXPECT_FALSE(cache.is_evaluated());
  EXPECT_THAT(cache, HasValues({0, 7, 0}));
}

TEST(Failure, ABadIndexSpoilsOnlyWhatDependsOnIt) {
  const Tensor x = tensor({1.0F, 2.0F, 3.0F});
  const Tensor spoiled = take(x, tensor({0, 9}), 0) + 1;
  const Tensor sound = x * 2;
  EXPECT_THAT([&] { eval(spoiled, sound); }, ThrowsIndexError("index 9"));
  EXPECT_TRUE(sound.is_evaluated());
  EXPECT_THAT(sound, HasValues({2, 4, 6}));
  EXPECT_THAT([&] { spoiled.to_vector<float>(); }, ThrowsIndexError("index 9"));
  EXPECT_THAT([&] { eval(spoiled * 2); }, ThrowsIndexError("index 9"));
  EXPECT_THAT(take(x, tensor({0, 2}), 0) + 1, HasValues({2, 4}));
}

}  // namespace
}  // namespace frit::test
