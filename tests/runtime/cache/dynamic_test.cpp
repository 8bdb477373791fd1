/// One program for many sizes: named axes of a compiled function, and eager code that needs none.
#include <thread>

#include "frit/frit.h"
#include "runtime/cache/size_pattern.h"
#include "support/support.h"

namespace frit::test {
namespace {

using testing::ElementsAre;

/// Scheduling counts too, even where every kernel is cached.
bool compiles(const std::function<void()>& work) {
  const double before = stats().compile_seconds;
  work();
  return stats().compile_seconds != before;
}

Tensor attend(const Tensor& query, const Tensor& keys) {
  return matmul(softmax(matmul(query, transpose(keys)), -1), keys) - mean(keys, 0);
}

TEST(DynamicAxes, OneTraceAndOneCompileServeEverySize) {
  int traces = 0;
  const auto f = compile(
      [&](const Tensor& query, const Tensor& keys) {
        ++traces;
        return attend(query, keys);
      },
      {{0, 0, "queries"}, {1, -2, "keys"}});
  f(random_input({4, 8}), random_input({4, 8}));
  for (const auto& [queries, keys] : {std::pair(1, 1), {7, 2}, {1, 33}, {130, 515}}) {
    const Tensor query = random_input({queries, 8});
    const Tensor memory = random_input({keys, 8});
    Tensor result;
    EXPECT_FALSE(compiles([&] { result = f(query, memory); }));
    EXPECT_THAT(result, IsCloseTo(attend(query, memory), 1e-5));
  }
  EXPECT_EQ(traces, 1);
  EXPECT_THAT(f(random_input({0, 8}), random_input({3, 8})), HasShape({0, 8}));
  EXPECT_FALSE(compiles([&] { f(random_input({0, 8}), random_input({5, 8})); }));
  EXPECT_THAT(f(random_input({2, 5}), random_input({3, 5})), HasShape({2, 5}));
  EXPECT_EQ(traces, 3);
}

TEST(DynamicAxes, StridedArgumentsCompileOnceForEachLayout) {
  const auto f = compile([](const Tensor& x, const Tensor& row) { return x + row; },
                         {{0, 0, "rows"}, {0, 1, "columns"}});
  for (const Striding striding : kAllStridings) {
    for (const auto& [rows, columns] : {std::pair(5, 3), {1, 9}, {40, 1}, {17, 35}}) {
      const Tensor x = random_input({rows, columns}, DType::Float32, {.striding = striding});
      const Tensor row = random_input({2, rows + 1, 1})[1][0];
      Tensor result;
      EXPECT_TRUE(!compiles([&] { result = f(x, row); }) || rows == 5) << to_string(striding);
      EXPECT_THAT(result, IsIdenticalTo(x + row));
    }
  }
}

TEST(DynamicAxes, AnArgumentThatIsGivenUpIsOverwritten) {
  const auto mark = compile(
      [](const Tensor& x) { return slice_update(x, full({1}, x.size(0)), 0, -1); }, {{0, 0, "n"}});
  for (const int count : {3, 1, 70}) {
    Tensor x = tensor(std::vector<float>(count));
    const void* memory = x.raw_data();
    EXPECT_TRUE(!compiles([&] { x = mark(std::move(x)); }) || count == 3);
    EXPECT_EQ(x.raw_data(), memory);
    EXPECT_THAT(stack({x[-1], sum(x)}), HasValues({1.0 * count, 1.0 * count}));
  }
}

TEST(DynamicAxes, DrawTheRandomNumbersThatEagerCodeDoes) {
  const auto noisy = [](const Tensor& x) {
    const Tensor noise = rand_like(x);
    return noise + rand({3});
  };
  const auto f = compile(noisy, {{0, 0, "n"}});
  const std::array inputs{random_input({2, 3}), random_input({9, 3})};
  manual_seed(3);
  const std::array expected{noisy(inputs[0]), noisy(inputs[1])};
  manual_seed(3);
  EXPECT_THAT(f(inputs[0]), IsIdenticalTo(expected[0]));
  EXPECT_THAT(f(inputs[1]), IsIdenticalTo(expected[1]));
}

TEST(DynamicAxes, EachCallIsChecked) {
  const auto add_all = [](const Tensor& x, const std::vector<Tensor>& more) {
    return x + sum(stack(more), 0);
  };
  const Tensor three = random_input({3});
  const Tensor four = random_input({4});
  const std::vector<std::pair<std::vector<DynamicAxis>, std::string>> misuses{
      {{{0, 0, "n"}, {1, 0, "n"}},
       "\"n\" is 3 on axis 0 of argument 0, of shape [3], but 4 on axis 0 of argument 1"},
      {{{0, 0, "m"}, {1, 0, "n"}}, "must be equal"},
      {{{0, 0, "n", 4}}, "must be at least 4"},
      {{{1, 0, "n", 0, 3}}, "must be at most 3"},
      {{{0, 0, "n", 5, 2}}, "give the lower limit first"},
      {{{0, 1, "n"}}, "names axis 1 of argument 0, which has shape [3]"},
      {{{2, 0, "n"}}, "the call has 2 arguments"},
      {{{0, 0, "m"}, {0, -1, "n"}}, "is named both"},
      {{{0, 0, ""}}, "has no name"},
  };
  for (const auto& misuse : misuses) {
    EXPECT_THAT([&] { compile(add_all, misuse.first)(three, std::vector{four, four}); },
                ThrowsError(misuse.second));
  }
  const auto f = compile(add_all, {{0, 0, "n"}, {1, 0, "n"}});
  EXPECT_THAT(f(four, std::vector{four, -four}), IsIdenticalTo(four));
  EXPECT_THAT([&] { f(three, std::vector{three, four}); }, ThrowsError("\"n\" is 3"));
  const auto outer = compile([&](const Tensor& x) { return f(x, std::vector{four}); });
  EXPECT_THAT([&] { outer(three); }, ThrowsError("\"n\" is 3"));
}

TEST(SizePattern, ExplainsSizesByTheSmallestAndChecksEveryPlace) {
  const auto sizes_for = [](int64_t s, int64_t t) {
    return runtime::Sighting{1, 12 * s * t, 64, t + s, s + 1, t, -4 * t, s, t};
  };
  const runtime::SizePattern pattern(
      std::vector{sizes_for(3, 7), sizes_for(4, 20), sizes_for(9, 11)});
  ASSERT_EQ(pattern.symbols().size(), 2U);
  const Dim s = pattern.symbols()[0];
  const Dim t = pattern.symbols()[1];
  EXPECT_EQ(Shape(pattern.sizes()), (Shape{1, 12 * s * t, 64, t + s, s + 1, t, -4 * t, s, t}));
  std::pmr::vector<int64_t> values;
  for (size_t place = 1; place < pattern.sizes().size(); ++place) {
    runtime::Sighting sizes = sizes_for(100, 5);
    ASSERT_TRUE(pattern.solve(sizes, values));
    EXPECT_THAT(values, ElementsAre(100, 5));
    ++sizes[place];
    EXPECT_FALSE(pattern.solve(sizes, values)) << place;
  }
}

/// Whether evaluating the result, which is checked, compiles anything.
bool compiles(const Tensor& result) {
  return compiles([&] { EXPECT_THAT(result, MatchesReference()); });
}

TEST(EagerSizes, TheThirdCompileIsTheLast) {
  const Tensor cache = random_input({600, 8});
  int count = 0;
  for (const int length : {4, 5, 6, 7, 8, 2, 33, 100, 257, 599}) {
    const Tensor query = random_input({length / 2 * 2 + 1, 8});
    EXPECT_EQ(compiles(attend(query, slice(cache, 0, 0, length)) + length), ++count <= 3) << length;
  }
}

TEST(EagerSizes, ARelationThatHeldByChanceIsGivenUp) {
  const auto run = [](int rows, int columns, int width, double scale) {
    return compiles(sum(pad(random_input({rows, columns, width}), {0, 0, rows, 1}), 1) * scale);
  };
  EXPECT_TRUE(run(2, 4, 3, 2) && run(3, 6, 3, 2) && run(5, 10, 3, 2));
  EXPECT_FALSE(run(20, 40, 3, 2));
  EXPECT_TRUE(run(20, 7, 3, 2));
  EXPECT_FALSE(run(6, 50, 3, 2));
  EXPECT_TRUE(run(6, 50, 4, 2));
  EXPECT_TRUE(run(7, 50, 4, 3));
  EXPECT_FALSE(run(9, 2, 19, 4));
}

TEST(EagerSizes, ThreadsShareAFamily) {
  std::vector<std::jthread> threads;
  threads.reserve(4);
  for (int first = 2; first < 6; ++first) {
    threads.emplace_back([first] {
      for (int64_t count = first; count < 60; count += 4) {
        EXPECT_EQ(sum(arange(count) * 2 + 1).item<int64_t>(), count * count);
      }
    });
  }
}

}  // namespace
}  // namespace frit::test
