// Programs whose memory must not outgrow what running one op after another would need.

#include <frit/frit.h>

#include <array>

#include "support/schedules.h"
#include "support/support.h"

namespace frit::test {
namespace {

using Tensors = std::vector<Tensor>;
constexpr int64_t kMegabyte = 1 << 20;

/// Of a program that is compiled for any sizes, at the given ones.
int64_t arena_of(const Tensors& inputs, const Tensors& outputs, const Shape& symbols,
                 const std::vector<int64_t>& sizes) {
  ProgramSpec spec{.sizes = symbols};
  for (const Tensor& input : inputs) {
    spec.inputs.push_back({input});
  }
  for (const Tensor& output : outputs) {
    spec.outputs.push_back({output});
  }
  const ScopedSettings settings({.threads = 2});
  return Program(spec).arena_bytes(sizes);
}

Tensors attention_gradients(const Tensors& operands) {
  return grad([](const Tensors& x) {
    return sum(sin(scaled_dot_product_attention(x[0], x[1], x[2], {}, 0, true)));
  })(operands);
}

TEST(Memory, ALongSumOfProductsKeepsFewOfThem) {
  Tensor total = zeros({512, 512});
  for (int term = 0; term < 40; ++term) {
    total = total + matmul(placeholder({512, 64}), placeholder({64, 512}));
  }
  EXPECT_LE(schedule_of({total}, target_named(), true).plan.arena_bytes, 6 * kMegabyte);
}

TEST(Memory, ResultsThatShareLargeValuesAreMadeSideBySide) {
  const Tensor weight = placeholder({8192, 64});
  Tensors parts;
  Tensor total = zeros({8192, 64});
  for (int chunk = 0; chunk < 16; ++chunk) {
    const Tensor rows = placeholder({256, 64});
    const Tensor large = contiguous(softmax(linear(rows, weight)));
    parts.push_back(matmul(large, weight));
    total = total + matmul(transpose(large), rows);
  }
  // Each chunk has two values of 8 MB.
  EXPECT_LE(schedule_of({concat(parts), total}).plan.arena_bytes, 3 * 16 * kMegabyte);
}

TEST(Memory, AttentionWithFewKeyHeadsKeepsNoScores) {
  const auto heads = [](int64_t count) { return placeholder({1, count, 8192, 64}); };
  const Tensors gradients = attention_gradients({heads(9), heads(3), heads(3)});
  EXPECT_LE(schedule_of(gradients).plan.arena_bytes, 128 * kMegabyte);
}

TEST(Memory, AttentionOfAnyLengthKeepsNoScores) {
  const Shape shape{size_symbol("H", 2), size_symbol("L", 2), size_symbol("D", 2)};
  const Tensors x{placeholder(shape), placeholder(shape), placeholder(shape)};
  EXPECT_LE(arena_of(x, attention_gradients(x), shape, {4, 16384, 64}), 128 * kMegabyte);
}

TEST(Memory, ConvolutionsOfAnySizeNeedAboutTheirActivations) {
  const Shape sizes{size_symbol("N", 2), size_symbol("H", 8), size_symbol("W", 8)};
  const Tensors x{placeholder({sizes[0], 3, sizes[1], sizes[2]}), placeholder({16, 3, 3, 3}),
                  placeholder({32, 16, 3, 3})};
  const Tensor y = conv2d(relu(conv2d(x[0], x[1], {}, 2, 1)), x[2], {}, 2, 1);
  for (const Tensor& result : {y, y * sigmoid(mean(y, {2, 3}, true))}) {
    for (const auto& [n, h, w] : {std::array<int64_t, 3>{2, 1440, 2560},
                                  {2, 8, 400'000},
                                  {2, 400'000, 8},
                                  {50'000, 8, 8}}) {
      EXPECT_LE(arena_of(x, {result}, sizes, {n, h, w}), 4 * (n * 3 * h * w * 4));
    }
  }
}

TEST(Memory, AThreadPacksOnlyABlockOfRowsThatNoTileCuts) {
  const Shape sizes{size_symbol("R", 2), size_symbol("C", 16), size_symbol("K", 2)};
  const auto build = [](const Tensor& x, const Tensor& scores) {
    const Tensor weights = softmax(scores, -1);
    return Tensors{weights, linear(transpose(x), weights)};
  };
  const Tensor x = placeholder({sizes[2], sizes[0]});
  const Tensor scores = placeholder({sizes[1], sizes[2]});
  const Tensors results = build(x, scores);
  EXPECT_LT(arena_of({x, scores}, results, sizes, {200'000, 256, 256}), 300 * kMegabyte);

  const auto compiled = compile(build, {{0, 0, "K"}, {0, 1, "R"}, {1, 0, "C", 16}, {1, 1, "K"}});
  for (const int64_t rows : {5, 1536, 3500}) {
    const Tensor some_x = random_input({700, rows});
    const Tensor some_scores = random_input({70, 700});
    EXPECT_THAT(compiled(some_x, some_scores)[1], IsCloseTo(build(some_x, some_scores)[1], 1e-5));
  }
}

TEST(Memory, AScanOfANarrowProductIsNotPaddedToWholeVectors) {
  const Shape sizes{size_symbol("R", 2), size_symbol("C", 2)};
  const Tensor x = placeholder({sizes[0], sizes[1]});
  const Tensor w = placeholder({sizes[1], sizes[1]});
  EXPECT_LT(arena_of({x, w}, {cumsum(matmul(x, w), 0) + 1}, sizes, {4'000'000, 2}), 80 * kMegabyte);
}

TEST(Memory, ATileOfThreeSymbolicAxesIsNoLargerThanTheirSizes) {
  const Shape sizes{size_symbol("B", 2), size_symbol("R", 2), size_symbol("C", 2),
                    size_symbol("K", 2)};
  const Tensor a = placeholder({sizes[0], sizes[1], 1, sizes[3]});
  const Tensor b = placeholder({sizes[0], 1, sizes[2], sizes[3]});
  const Tensor all = exp(erf(a * b));
  const Tensor pairs = sum(softmax(all, -1) * all, {3});
  EXPECT_LT(arena_of({a, b}, {sum(pairs, {1}), sum(pairs, {2})}, sizes, {2, 2, 2, 40'000}),
            8 * kMegabyte);
}

TEST(Memory, TheSumsOfA16BitScatterAreAsFewAsItsPointsOrItsTable) {
  const auto build = [](const Tensor& table, const Tensor& rows) {
    return index_add(table, 0, rows, ones({rows.size(0), 64}, DType::BFloat16));
  };
  const Shape sizes{size_symbol("V", 2), size_symbol("N", 2)};
  const Tensor table = placeholder({sizes[0], 64}, DType::BFloat16);
  const Tensor rows = placeholder({sizes[1]}, DType::Int64);
  const auto compiled = compile(build, {{0, 0, "V"}, {1, 0, "N"}});
  for (const auto& [height, count] : {std::pair(200'000, 1000), {1000, 200'000}}) {
    EXPECT_LT(arena_of({table, rows}, {build(table, rows)}, sizes, {height, count}), 4 * kMegabyte);
    const Tensor sums =
        compiled(zeros({height, 64}, DType::BFloat16), remainder(arange(count), 2) * 999);
    EXPECT_TRUE((sums[999][63] == tensor(count / 2).to(DType::BFloat16)).item<bool>());
    EXPECT_EQ(sum(sums != 0).item<int64_t>(), 2 * 64);
  }
}

TEST(Memory, AFormulaWhoseTermsOverflowButCancelDoesNotRefuseARun) {
  const Shape sizes{size_symbol("A", 2), size_symbol("B", 2)};
  const Dim gap = sizes[0] - sizes[1];
  const Tensor x = placeholder({gap, gap, gap});
  const Tensor y = sum(contiguous(exp(x)));
  EXPECT_LT(arena_of({x}, {y}, sizes, {4'000'004, 4'000'000}), kMegabyte);
}

TEST(Memory, ASymbolicArenaIsPlacedForTheSizesThatItIsGiven) {
  const Shape sizes{size_symbol("R", 2), size_symbol("V", 2), size_symbol("D", 2)};
  const Tensor weight = placeholder({sizes[1], sizes[2]});
  const Tensor x = placeholder({sizes[0] * 6, sizes[2]});
  const auto build = [](const Tensor& all, const Tensor& w) {
    Tensor total = w;
    for (const Tensor& rows : unbind(unflatten(all, 0, {6, -1}))) {
      const Tensor large = contiguous(tanh(contiguous(linear(rows, total))));
      total = contiguous(total + matmul(transpose(large), rows) * 1e-3F);
    }
    return total;
  };
  const Program program(
      {.inputs = {{x}, {weight}}, .outputs = {{build(x, weight)}}, .sizes = sizes});
  for (const auto& values : {std::array<int64_t, 3>{512, 8192, 4}, {4, 8192, 512}}) {
    const auto [r, v, d] = values;
    const Tensor some_x = random_input({r * 6, d}) * 0.1F;
    const Tensor some_weight = random_input({v, d});
    std::vector<float> result(v * d);
    program.run(
        std::array{const_cast<void*>(some_x.raw_data()), const_cast<void*>(some_weight.raw_data())},
        std::array<void*, 1>{result.data()}, {.sizes = values});
    EXPECT_LT(stats().arena_bytes, stats().arena_lower_bound + 8 * kMegabyte);
    EXPECT_THAT(tensor(result, {v, d}), IsCloseTo(build(some_x, some_weight), 1e-4));
  }
}

TEST(Memory, ASparseScatterInto16BitsWidensOnlyWhatItTouches) {
  const Tensor table = placeholder({50'000, 256}, DType::BFloat16);
  const Tensor y = index_add(table, 0, placeholder({100}, DType::Int64),
                             placeholder({100, 256}, DType::BFloat16));
  EXPECT_LE(schedule_of({y}).plan.arena_bytes, kMegabyte);
}

}  // namespace
}  // namespace frit::test
