/// Each op is compiled once over symbols that may be 0, and must then agree with the same op on
/// numbers: in shape, in values and in whether it throws.
#include "api/tensor/handle.h"
#include "frit/frit.h"
#include "graph/ir/shape.h"
#include "graph/symbolic/evaluator.h"
#include "reference/reference.h"
#include "support/host_array.h"
#include "support/support.h"

namespace frit::test {
namespace {

using X = const Tensor&;
using D = const Dim&;

struct Row {
  const char* name;
  /// x has the shape [s, t].
  Tensor (*function)(X x, D s, D t);
};

Tensor images(X x) { return stack({x, x * x}); }
Tensor kernels(const Shape& shape) { return reshape(arange(shape.numel()) % 3 - 1.0, shape); }
Tensor classes(D count, D limit) { return arange(count) * 5 % max(limit, 1); }

#define ROW(...)                                                                                   \
  Row {                                                                                            \
    #__VA_ARGS__, []([[maybe_unused]] X x, [[maybe_unused]] D s, [[maybe_unused]] D t) -> Tensor { \
      return __VA_ARGS__;                                                                          \
    }                                                                                              \
  }

const std::array kRows{
    ROW(x * s / (t + 1) + tensor(s * t)),
    ROW(stack({x.to(DType::Int8) < s * 40, (x.to(DType::Int8) << s * 128) == 0})),
    ROW(full({t}, s * 40, DType::UInt8)),
    ROW(pow(x.to(DType::Int32), s - 1)),
    ROW(mean(x, 0) + var(x, 0) + stddev(x)),
    ROW(max(x, 1)),
    ROW(argmin(x)),
    ROW(logsumexp(x, 0) + cumsum(x, 1)),
    ROW(cumprod(x, 1) * prod(x, 0) + cummax(x, 0)),
    ROW(softmax(x, 0) + layer_norm(x)),
    ROW(reshape(x, {-1, 2})),
    ROW(unflatten(x, 1, {-1, 3})),
    ROW(bitcast(x.to(DType::Int16), DType::Int32)),
    ROW(slice(x, 0, 1) - slice(x, 0, 0, -1)),
    ROW(slice(slice(x, 0, -3), 1, 2, 5)),
    ROW(slice(slice(x, 0, -2, 1, -2), 1, {}, {}, -3)),
    ROW(slice(slice(x, 0, INT64_MIN, INT64_MAX, 2), 1, INT64_MAX, INT64_MIN, INT64_MIN)),
    ROW(slice(x, 1, s - 3, -s)),
    ROW(x[-1]),
    ROW(x[t - 2]),
    ROW(narrow(x, 1, 1, s)),
    ROW(slice_update(x, 7, {1, -2}, {s, t})),
    ROW(slice_update(x, x[0], 0, -1)),
    ROW(roll(flip(x), s - 2, 1)),
    ROW(tile(repeat_interleave(x, s, 1), {2, 1})),
    ROW(unfold(x, 1, s, 2)),
    ROW(diagonal(x, t - 3)),
    ROW(split(x, Shape{2, s - 2})[1]),
    ROW(split(x, Shape{s, s}, 1)[0]),
    ROW(chunk(concat({x, -x, x}), 3)[1]),
    ROW(pad(x, {s - 2, -1, 1, t})),
    ROW(pad(x, {2, s}, PadMode::Reflect)),
    ROW(pad(pad(x, {1, 2}, PadMode::Circular), {{2, t}, {0, 0}}, PadMode::Replicate)),
    ROW(arange(s, t, 2)),
    ROW(arange(s, -1.0, -3)),
    ROW(linspace(1, 3, s)),
    ROW(tril(x, s - t) + triu(x) + eye(s, t)),
    ROW(one_hot(classes(s, t), t)),
    ROW(take(x, arange(-2, 2), 1)),
    ROW(gather(x, 1, unsqueeze(classes(3, t), 1))),
    ROW(scatter_add(x, 0, unsqueeze(classes(t, s), 0), x)),
    ROW(sort(x, 0) + argsort(x)),
    ROW(topk(x, s).values),
    ROW(einsum("ab,cb,cd->ad", x, x, x)),
    ROW(matmul(x, x)),
    ROW(scaled_dot_product_attention(x, slice(x, 0, 1), slice(x, 0, 1), {}, 0, true)),
    ROW(conv2d(images(x), kernels({3, 2, 3, 2}), {}, {2, 1}, {1, 0})),
    ROW(conv_transpose2d(images(x), kernels({2, 1, 3, 3}), {}, 2, {0, 2})),
    ROW(max_pool2d(images(x), 3, {2, 4}, {1, 0}, 1, true)),
    ROW(avg_pool2d(images(x), {2, 3}, {}, 1, true, false)),
    ROW(avg_pool2d(images(x), {s, t})),
    ROW(adaptive_avg_pool2d(images(x), {1, 3})),
    ROW(adaptive_max_pool2d(images(x), {2, 3}).values),
    ROW(interpolate(unsqueeze(images(x), 0), {t, 3}, {}, "bilinear")),
    ROW(interpolate(images(x), {}, {2})),
    ROW(grid_sample(unsqueeze(images(x), 0), unsqueeze(stack({x, x * 0.3}, -1), 0))),
    ROW(median(x, 0).values + kthvalue(x, 2, 0).values),
    ROW(bucketize(x, arange(-2, 3))),
    ROW(concat({flatten(cdist(x, x* x, 1)), pdist(x)})),
    ROW(embedding_bag(classes(4, s), x, arange(2), "max")),
    ROW(cross_entropy(x, classes(s, t), {}, 0, Reduction::Mean, 0.1)),
    ROW(nll_loss(x, classes(t, t))),
    ROW(RandomKey(full({}, 7)), dropout(x) + rand({t})),
};

#undef ROW

class SymbolicOps : public testing::TestWithParam<Row> {};

TEST_P(SymbolicOps, AgreeWithStaticOnes) {
  SCOPED_TRACE(GetParam().name);
  const Shape symbols{size_symbol("S"), size_symbol("T")};
  const Tensor input = placeholder(symbols);
  const Tensor output = GetParam().function(input, symbols[0], symbols[1]);
  const Program program({.inputs = {{input}}, .outputs = {{output}}, .sizes = symbols});
  int accepted = 0;
  for (const std::vector<int64_t>& sizes : std::vector<std::vector<int64_t>>{
           {0, 3}, {2, 0}, {1, 1}, {1, 4}, {2, 1}, {2, 4}, {3, 3}, {4, 9}, {5, 6}, {17, 10}}) {
    SCOPED_TRACE(to_string(Shape(sizes)));
    const HostArray memory = random_array(sizes, DType::Float32, {});
    const auto run = [&](const Shape& shape) {
      const HostArray result(output.dtype(), shape, graph::row_major_strides(shape),
                             Alignment::AgainstEnd);
      program.run(std::array<void*, 1>{memory.data()}, std::array<void*, 1>{result.data()},
                  {.sizes = sizes});
      return result.node();
    };
    Shape shape = graph::SizeEvaluator(symbols, output.shape())(sizes);
    const Tensor x = placeholder(sizes);
    graph::NodeRef expected;
    std::vector<Estimates> values;
    try {
      expected = api::node_of(GetParam().function(x, sizes[0], sizes[1]));
      values = reference_values({&expected, 1}, {{&api::peek(x), memory.node()}});
    } catch (const Error&) {
      std::ranges::replace_if(shape, [](D extent) { return extent < 0; }, 0);
      EXPECT_THAT([&] { run(shape); }, ThrowsError(""));
      continue;
    }
    ++accepted;
    ASSERT_EQ(shape, expected->shape);
    EXPECT_EQ(describe_mismatch(values[0], *run(shape)), "");
  }
  EXPECT_GE(accepted, 1);
}

TEST_P(SymbolicOps, HaveTheGradientsOfStaticOnes) {
  SCOPED_TRACE(GetParam().name);
  const auto gradient = grad([](X x) {
    const Tensor y = GetParam().function(x, x.size(0), x.size(1));
    return sum(sin(y.to(DType::Float64)));
  });
  const auto compiled = compile(gradient, {{0, 0, "S"}, {0, 1, "T"}});
  int accepted = 0;
  for (const Shape& shape :
       std::vector<Shape>{{0, 3}, {1, 1}, {1, 4}, {2, 1}, {2, 4}, {3, 3}, {17, 10}}) {
    SCOPED_TRACE(to_string(shape));
    const Tensor x = random_input(shape, DType::Float64);
    Tensor expected;
    try {
      eval(expected = gradient(x));
    } catch (const Error&) {
      continue;
    }
    ++accepted;
    EXPECT_THAT(compiled(x), IsCloseTo(expected, 1e-9));
  }
  EXPECT_GE(accepted, 1);
}

INSTANTIATE_TEST_SUITE_P(, SymbolicOps, testing::ValuesIn(kRows));

TEST(SymbolicShapes, AnOpWhoseStructureDependsOnASizeNamesTheRemedy) {
  const Dim s = size_symbol("S");
  const Tensor x = placeholder({s, 4});
  const std::vector<std::pair<std::function<void()>, std::string>> misuses{
      {[&] { squeeze(x); }, "depends on the size S: name only"},
      {[&] { split(x, 2); }, "split: the number of pieces of axis 0 of [S, 4] depends"},
      {[&] { chunk(x, 2); }, "chunk: the number of pieces"},
      {[&] { unbind(x); }, "give split a list of sizes"},
      {[&] { arange(0, s, 0.5); }, "scale the result instead"},
      {[&] { arange(0, 9, s); }, "the step S may be zero"},
      {[&] { max_pool1d(x, 2, s); }, "cannot be symbolic"},
      {[&] { matmul(placeholder({3, 1}), x); }, "the inner sizes differ (1 and S)"},
      {[&] { array_equal(x, placeholder({2, 4})); }, "traced"},
      {[&] { rand({s}); }, "RandomKey"},
  };
  for (const auto& [misuse, message] : misuses) {
    EXPECT_THAT(misuse, ThrowsError(message));
  }
  EXPECT_THAT(squeeze(placeholder({s + 2, 1})), HasShape({s + 2}));
  EXPECT_EQ(split(placeholder({3 * (s + 1)}), s + 1).size(), 3U);
}

}  // namespace
}  // namespace frit::test
