// `compile` and `Program`: a graph traced once and run many times.

#include <array>
#include <cstdlib>

#include <frit/frit.h>

#include "support/support.h"

namespace frit::test {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

TEST(Compile, TracesOnceForEachShapeAndDtype) {
  int traces = 0;
  const auto f = compile([&](const Tensor& x) {
    ++traces;
    return x * 2;
  });
  EXPECT_TRUE(f(tensor({{1, 2}, {3, 4}})).is_evaluated());
  EXPECT_THAT(f(transpose(tensor({{1, 2}, {3, 4}}))), HasValues({2, 6, 4, 8}));
  EXPECT_THAT(f(tensor({{1, 2}, {3, 4}}) + 1), HasValues({4, 6, 8, 10}));
  EXPECT_EQ(traces, 1);
  EXPECT_THAT(f(tensor({1, 2})), HasValues({2, 4}));
  EXPECT_THAT(f(tensor({1.5F, 2.0F})), HasValues({3, 4}));
  EXPECT_EQ(traces, 3);
}

TEST(Compile, KeepsTheStructureOfArgumentsAndResults) {
  const auto f = compile([](const std::vector<Tensor>& parts, const Tensor& x) {
    const Tensor total = sum(concat(parts)) + x;
    return std::pair(std::vector{total, parts[0], total}, ones({2}));
  });
  const Tensor first = tensor({1.0F, 2.0F});
  const auto [list, constant] = f(std::vector{first, tensor({3.0F})}, tensor(10.0F));
  EXPECT_THAT(list, ElementsAre(HasValues({16}), HasValues({1, 2}), HasValues({16})));
  EXPECT_EQ(list[1].raw_data(), first.raw_data());
  EXPECT_THAT(constant, HasValues({1, 1}));
  EXPECT_THAT(f(std::vector{first}, tensor(0.0F)).first[0], HasValues({3}));
}

TEST(Compile, EvaluatesACapturedTensorOnceAndKeepsItsValue) {
  Tensor weight = tensor({1.0F, 2.0F}) + 1;
  const auto f = compile([&](const Tensor& x) { return x * weight; });
  EXPECT_THAT(f(tensor({1.0F, 10.0F})), HasValues({2, 30}));
  EXPECT_TRUE(weight.is_evaluated());
  weight = slice_update(weight, tensor({0.0F}), 0, 0);
  eval(weight);
  EXPECT_THAT(f(tensor({1.0F, 10.0F})), HasValues({2, 30}));
}

TEST(Compile, DrawsTheRandomNumbersThatEagerCodeWould) {
  const auto noisy = [](const Tensor& x) {
    const Tensor first = rand({5});
    return where(x > 0, first, rand({5}));
  };
  const Tensor x = tensor({1, -1, 1, -1, 1});
  manual_seed(3);
  const std::array expected{noisy(x), noisy(x)};
  manual_seed(3);
  const auto f = compile(noisy);
  EXPECT_THAT(f(x), IsIdenticalTo(expected[0]));
  EXPECT_THAT(f(x), IsIdenticalTo(expected[1]));
}

TEST(Compile, ACallWithinATraceIsInlined) {
  const auto inner = compile([](const Tensor& x) { return x + 1; });
  const auto outer = compile([&](const Tensor& x) { return inner(inner(x)) * 2; });
  const Tensor x = tensor({1, 2});
  EXPECT_EQ(kernels_launched_by([&] { EXPECT_THAT(outer(x), HasValues({6, 8})); }), 1);
}

TEST(Compile, OverwritesOnlyAnArgumentThatIsGivenUp) {
  const auto append = compile([](const Tensor& cache, const Tensor& position) {
    return slice_update(cache, ones({1}), 0, position);
  });
  const Tensor older = tensor(std::vector<float>(3));
  Tensor cache = older;
  cache = append(std::move(cache), tensor(int64_t{0}));
  const void* memory = cache.raw_data();
  cache = append(std::move(cache), tensor(int64_t{2}));
  EXPECT_EQ(cache.raw_data(), memory);
  EXPECT_THAT(append(cache, tensor(int64_t{1})), HasValues({1, 1, 1}));
  EXPECT_THAT([&] { append(cache, tensor(int64_t{3})); }, ThrowsIndexError("index 3"));
  EXPECT_THAT(cache, HasValues({1, 0, 1}));
  EXPECT_THAT(older, HasValues({0, 0, 0}));
}

TEST(Compile, ReadingATracedValueThrowsAndLeavesTheThreadUsable) {
  const auto f = compile([](const Tensor& x) { return x * sum(x).item<float>(); });
  EXPECT_THAT([&] { f(tensor({1.0F})); }, ThrowsError("item: cannot read a traced tensor"));
  EXPECT_THAT(all(rand({3}) < 1), HasValues({1}));
}

TEST(Program, FollowsTheStridesOfInputsAndOutputs) {
  const Tensor x = placeholder({2, 3});
  const Tensor unused = placeholder({0});
  const Tensor scale = placeholder({});
  const Program program({.inputs = {{unused}, {x, Strides{-1, 2}}, {scale}},
                         .outputs = {{x * scale + tensor({10.0F, 20.0F, 30.0F}), Strides{4, 1}}}});
  std::array<float, 6> input{1, 2, 3, 4, 5, 6};
  float factor = 2;
  std::vector<float> output(7, -1);
  program.run(std::array<void*, 3>{nullptr, &input[1], &factor},
              std::array<void*, 1>{output.data()});
  EXPECT_THAT(output, ElementsAre(14, 28, 42, -1, 12, 26, 40));
  EXPECT_THAT(program.explain(), HasSubstr("cluster"));
}

TEST(Program, StoresSeeTheInputsAsTheyWere) {
  const Tensor a = placeholder({3});
  const Tensor b = placeholder({3});
  const Program program({.inputs = {{a}, {b}},
                         .outputs = {{a + b}},
                         .stores = {{a, flip(a, 0) + b}, {b, slice_update(b, zeros({1}), 0, 1)}}});
  std::array<float, 3> first{1, 2, 3};
  std::array<float, 3> second{10, 20, 30};
  std::array<float, 3> total{};
  program.run(std::array<void*, 2>{&first, &second}, std::array<void*, 1>{&total});
  EXPECT_THAT(total, ElementsAre(11, 22, 33));
  EXPECT_THAT(first, ElementsAre(13, 22, 31));
  EXPECT_THAT(second, ElementsAre(10, 0, 30));
}

TEST(Program, AnInputMayOverlapAStoreTarget) {
  constexpr int kSize = 100;
  const Tensor target = placeholder({kSize});
  const Tensor source = placeholder({kSize});
  const Program program({.inputs = {{target}, {source}}, .stores = {{target, source + 1}}});
  std::vector<float> memory(kSize + 1);
  program.run(std::array<void*, 2>{&memory[1], memory.data()}, {});
  EXPECT_EQ(std::ranges::count(memory, 1), kSize);
}

struct CountingAllocator : Allocator {
  void* allocate(size_t bytes) override {
    lent += bytes;
    return std::aligned_alloc(64, (bytes + 63) / 64 * 64);
  }
  void deallocate(void* memory, size_t bytes) noexcept override {
    returned += bytes;
    std::free(memory);
  }

  size_t lent = 0;
  size_t returned = 0;
};

TEST(Program, BorrowsItsArenaForOneRun) {
  const Tensor x = placeholder({64});
  const Program program({.inputs = {{x}}, .outputs = {{sum(contiguous(x + 1))}}});
  std::vector<float> input(64, 2);
  float total = 0;
  CountingAllocator allocator;
  program.run(std::array<void*, 1>{input.data()}, std::array<void*, 1>{&total}, {&allocator});
  EXPECT_EQ(total, 192);
  EXPECT_EQ(program.arena_bytes(), 256);
  EXPECT_EQ(stats().arena_bytes, 256);
  EXPECT_EQ(allocator.lent, 256);
  EXPECT_EQ(allocator.returned, 256);
}

TEST(Program, CopiesJustTheInputsThatOverlapAStoreTarget) {
  const Tensor wide = placeholder({2});
  const Tensor inner = placeholder({2});
  const Tensor source = placeholder({2});
  const Program program({.inputs = {{inner, Strides{-1}}, {source}, {wide, Strides{7}}},
                         .stores = {{wide, source}, {inner, source}}});
  std::array<float, 14> memory{};
  for (int start = 0; start <= 12; ++start) {
    for (const auto& [inner_start, last_written] : {std::pair(4, 9), std::pair(11, 11)}) {
      CountingAllocator allocator;
      program.run(std::array<void*, 3>{&memory[inner_start], &memory[start], &memory[2]}, {},
                  {&allocator});
      const bool overlaps = start >= 1 && start <= last_written;
      EXPECT_EQ(allocator.lent - program.arena_bytes(), overlaps ? 8 : 0) << start;
    }
  }
}

TEST(Program, ChecksAnIndexBeforeAStoreOverwritesIt) {
  const Tensor wild = placeholder({3}, DType::Int64);
  const Tensor rows = placeholder({3}, DType::Int64);
  const Tensor table = placeholder({1});
  const Tensor taken = placeholder({3});
  // All rows of the table are one, so only the check needs the indices.
  const Program program({.inputs = {{wild}, {rows}, {table}, {taken}},
                         .stores = {{rows, wild}, {taken, take(expand(table, {4}), rows, 0)}}});
  std::array<int64_t, 3> wild_values{7, 8, 9};
  std::array<int64_t, 3> row_values{};
  float entry = 5;
  std::array<float, 3> results{};
  const std::array<void*, 4> inputs{&wild_values, &row_values, &entry, &results};
  program.run(inputs, {});
  EXPECT_THAT(results, ::testing::Each(5));
  EXPECT_EQ(row_values, wild_values);
  EXPECT_THAT([&] { program.run(inputs, {}); }, ThrowsIndexError("out of range"));
}

TEST(Program, AnInterruptAbandonsTheBuild) {
  const Dim size = size_symbol("size");
  for (const Shape& sizes : {Shape{}, Shape{size}}) {
    const Tensor x = placeholder(sizes.empty() ? Shape{37} : sizes, DType::Int16);
    ProgramSpec spec{.inputs = {{x}}, .outputs = {{x * 4321}}, .sizes = sizes};
    spec.interrupt = [] { throw Error("stop"); };
    const auto build = [&] { const Program program(spec); };
    EXPECT_EQ(kernels_compiled_by([&] { EXPECT_THAT(build, ThrowsError("stop")); }), 0);
    spec.interrupt = [] {};
    EXPECT_EQ(kernels_compiled_by(build), 1);
  }
}

TEST(Program, MisuseNamesItsCause) {
  const Tensor x = placeholder({2});
  const Tensor other = placeholder({2});
  const std::vector<std::pair<ProgramSpec, std::string>> cases{
      {{.inputs = {{x + 1}}}, "not a placeholder"},
      {{.inputs = {{x}, {x}}}, "same placeholder"},
      {{.inputs = {{x}}, .outputs = {{x + other}}}, "not an input"},
      {{.inputs = {{x, Strides{1, 1}}}}, "needs 1 strides"},
      {{.inputs = {{x, Strides{int64_t{1} << 61}}}}, "overflow"},
      {{.inputs = {{x}}, .outputs = {{x, Strides{0}}}}, "keep its elements apart"},
      {{.inputs = {{x}}, .stores = {{other, x}}}, "does not overwrite an input"},
      {{.inputs = {{x}}, .stores = {{x, -x}, {x, x}}}, "stored to twice"},
  };
  for (const auto& [spec, message] : cases) {
    EXPECT_THAT([&spec = spec] { const Program program(spec); }, ThrowsError(message));
  }
  const Program swap({.inputs = {{x}, {other}}, .stores = {{x, other}, {other, x}}});
  std::array<float, 2> memory{};
  EXPECT_THAT([&] { swap.run({}, {}); }, ThrowsError("has 2 inputs"));
  EXPECT_THAT([&] { swap.run(std::array<void*, 2>{&memory}, {}); }, ThrowsError("is null"));
  EXPECT_THAT([&] { swap.run(std::array<void*, 2>{&memory, &memory}, {}); },
              ThrowsError("cannot share memory"));
}

}  // namespace
}  // namespace frit::test
