/// The gradients of structural ops and layers, and those at ties, zeros and extremes.

#include <limits>

#include "api/finite_differences.h"
#include "frit/frit.h"
#include "support/support.h"

namespace frit::test {
namespace {

using In = const Tensors&;

constexpr double kInfinity = std::numeric_limits<double>::infinity();
constexpr double kNaN = std::numeric_limits<double>::quiet_NaN();

struct Case {
  const char* name;
  std::vector<Shape> shapes;
  Tensor (*function)(In);
  /// The highest derivative to check.
  int order = 1;
};

Tensor repeated() { return tensor({{0, 2, 2, 2}, {1, 0, 1, 3}}); }

void expect_right_gradients(const std::vector<Case>& cases) {
  for (const auto& [name, shapes, function, order] : cases) {
    Tensors inputs;
    for (const Shape& shape : shapes) {
      inputs.push_back(random_input(shape, DType::Float64));
    }
    EXPECT_TRUE(has_right_gradient(function, inputs)) << name;
    if (order == 2) {
      EXPECT_TRUE(has_right_gradient(derivative_of(function), inputs)) << name << ", twice";
    }
  }
}

TEST(GradientRules, OfViewsAndIndexing) {
  expect_right_gradients({
      {"broadcast", {{3, 1}, {2, 1, 4}}, [](In x) { return x[0] * expand(x[1], {2, 3, 4}); }},
      {"permute", {{2, 3, 4}}, [](In x) { return contiguous(permute(x[0], {1, 2, 0})); }},
      {"backward slice", {{2, 9}}, [](In x) { return slice(x[0], 1, 7, 1, -3); }, 2},
      {"concat",
       {{2, 3}, {2, 0}, {2, 1}},
       [](In x) { return concat({x[0], x[1], x[2], x[0]}, 1); }},
      {"cropping pad", {{3, 5}}, [](In x) { return pad(x[0], {-2, 3, 1, -1}); }},
      {"windows with gaps", {{12}}, [](In x) { return unfold(x[0], 0, 2, 4); }},
      {"many overlaps", {{41, 2}}, [](In x) { return unfold(x[0], 0, 36, 2); }, 2},
      {"strided update",
       {{4, 7}, {2, 1}},
       [](In x) { return slice_update(x[0], x[1], {3, 1}, {0, 7}, {-2, 2}); },
       2},
      {"embedding", {{4, 3}}, [](In x) { return embedding(repeated(), x[0]); }, 2},
      {"scattered products",
       {{2, 4}, {2, 4}},
       [](In x) { return scatter_reduce(x[0], 1, repeated(), x[1], ScatterReduce::Prod); },
       2},
      {"scattered minima",
       {{2, 4}, {2, 4}},
       [](In x) { return scatter_reduce(x[0], 1, repeated(), x[1], ScatterReduce::Min); }},
      {"order statistics",
       {{3, 4}},
       [](In x) { return median(x[0], 1).values + kthvalue(x[0], 2).values * nanmedian(x[0]); }},
      {"logcumsumexp", {{2, 5}}, [](In x) { return logcumsumexp(x[0], 1); }},
      {"writes at positions",
       {{3, 4}, {2, 4}},
       [](In x) {
         const Tensor rows = tensor({2, 0});
         return stack({index_copy(x[0], 0, rows, x[1]), index_fill(x[0], 1, rows, x[1][0][0]),
                       index_reduce(x[0], 0, rows, x[1], ScatterReduce::Prod),
                       put(x[0], repeated(), x[1], true), index_put(x[0], {arange(3) > 0}, x[1][0]),
                       diagonal_scatter(x[0], x[0][{rows, rows}], 2)});
       }},
      {"distances",
       {{2, 3, 4}, {5, 4}},
       [](In x) { return concat({flatten(cdist(x[0], x[1], 1.5)), pdist(x[1])}); },
       2},
      {"product of two axes", {{2, 2, 3}}, [](In x) { return prod(x[0], {0, 2}); }, 2},
      {"empty", {{0, 3}, {3}}, [](In x) { return sum(x[0] * x[1], 0) + x[1]; }},
  });
}

TEST(GradientRules, OfProductsAndConvolutions) {
  expect_right_gradients({
      {"matmul", {{2, 1, 3, 4}, {2, 4, 5}}, [](In x) { return matmul(x[0], x[1]); }, 2},
      {"matrix times vector", {{3, 4}, {4}}, [](In x) { return matmul(x[0], x[1]); }},
      {"linear", {{2, 7, 5}, {6, 5}, {6}}, [](In x) { return linear(x[0], x[1], x[2]); }},
      {"einsum", {{2, 3, 3}, {4, 3, 2}}, [](In x) { return einsum("bii,jib->jb", x[0], x[1]); }},
      {"conv1d",
       {{2, 7}, {3, 2, 3}, {3}},
       [](In x) { return conv1d(x[0], x[1], x[2], 1, 3, 2); },
       2},
      {"conv2d",
       {{2, 4, 6, 5}, {6, 2, 3, 2}},
       [](In x) { return conv2d(x[0], x[1], {}, 2, {1, 0}, {1, 2}, 2); },
       2},
      {"depthwise conv2d",
       {{1, 3, 4, 4}, {3, 1, 3, 3}},
       [](In x) { return conv2d(x[0], x[1], {}, 1, 1, 1, 3); }},
      {"conv_transpose2d",
       {{2, 4, 3, 2}, {4, 3, 3, 2}},
       [](In x) { return conv_transpose2d(x[0], x[1], {}, 2, {1, 0}, 1, 2); }},
      {"long conv_transpose1d",
       {{2, 3}, {2, 1, 35}},
       [](In x) { return conv_transpose1d(x[0], x[1], {}, 2, 3, 1); },
       2},
      {"max_pool2d", {{2, 6, 5}}, [](In x) { return max_pool2d(x[0], 3, 2, 1, 1, true); }, 2},
      {"avg_pool2d", {{2, 5, 5}}, [](In x) { return avg_pool2d(x[0], 3, 2, 1, false, false); }},
      {"adaptive_avg_pool1d", {{2, 7}}, [](In x) { return adaptive_avg_pool1d(x[0], 3); }},
      {"adaptive_avg_pool2d",
       {{2, 6, 2}},
       [](In x) { return adaptive_avg_pool2d(x[0], {2, 4}); },
       2},
      {"adaptive_max_pool2d",
       {{2, 5, 4}},
       [](In x) { return adaptive_max_pool2d(x[0], 3).values; }},
      {"interpolate",
       {{1, 2, 3, 7}},
       [](In x) {
         return stack({interpolate(x[0], 4), interpolate(x[0], 4, {}, "bilinear"),
                       interpolate(x[0], 4, {}, "bicubic", true),
                       interpolate(x[0], 4, {}, "bicubic", false, true)});
       }},
      {"grid_sample",
       {{1, 2, 3, 4}, {1, 2, 3, 2}},
       [](In x) {
         return grid_sample(x[0], x[1]) + grid_sample(x[0], x[1], "bicubic", "reflection");
       }},
  });
}

TEST(GradientRules, OfLayersAndLosses) {
  expect_right_gradients({
      {"smooth activations",
       {{9}},
       [](In x) {
         return stack({gelu(x[0]), gelu(x[0], "tanh"), sigmoid(x[0]), silu(x[0]),
                       softplus(x[0], 2, 3), elu(x[0], 3)});
       },
       2},
      {"piecewise activations",
       {{9}},
       [](In x) {
         return stack({relu(x[0]), leaky_relu(x[0]), hardswish(x[0] * 2), clamp(x[0], -1, 1)});
       },
       2},
      {"softmax", {{3, 4}}, [](In x) { return softmax(x[0], 0) + log_softmax(x[0], 1); }, 2},
      {"norms",
       {{3, 4}},
       [](In x) {
         return stack({vector_norm(x[0], 3, 0), vector_norm(x[0], kInfinity, 0), stddev(x[0], 0)});
       },
       2},
      {"layer_norm", {{3, 5}, {5}, {5}}, [](In x) { return layer_norm(x[0], x[1], x[2]); }, 2},
      {"other normalizations",
       {{2, 4, 3}},
       [](In x) {
         return rms_norm(x[0]) + group_norm(x[0], 2) + batch_norm(x[0]) + normalize(x[0]);
       }},
      {"weights and biases of norms",
       {{3, 4, 2}, {4}, {4}},
       [](In x) {
         return stack({group_norm(x[0], 2, x[1], x[2]), batch_norm(x[0], {}, {}, x[1], x[2]),
                       batch_norm(x[0], x[2], exp(x[1]), x[1], x[2])});
       },
       2},
      {"embedding_bag",
       {{4, 3}, {2, 4}},
       [](In x) {
         return stack({embedding_bag(repeated(), x[0]), embedding_bag(repeated(), x[0], {}, "max"),
                       embedding_bag(repeated(), x[0], {}, "sum", x[1], false, 1)});
       },
       2},
      {"causal attention",
       {{4, 3, 2}, {2, 3, 2}, {2, 3, 5}},
       [](In x) { return scaled_dot_product_attention(x[0], x[1], x[2], {}, 0.0, true); },
       2},
      {"attention with a bias",
       {{3, 2}, {4, 2}, {3, 4}},
       [](In x) { return scaled_dot_product_attention(x[0], x[1], x[1], x[2]); }},
      {"cross entropy",
       {{4, 3}, {3}},
       [](In x) {
         return cross_entropy(x[0], tensor({2, -100, 0, 2}), exp(x[1]), -100, Reduction::Mean, 0.1);
       },
       2},
      {"other losses",
       {{2, 3}, {2, 3}},
       [](In x) {
         return stack({cross_entropy(x[0], x[1]), mse_loss(x[0], x[1]), l1_loss(x[0], x[1]),
                       binary_cross_entropy_with_logits(x[0], x[1]),
                       binary_cross_entropy(sigmoid(x[0]), sigmoid(x[1]))});
       },
       2},
      {"dropout",
       {{9}},
       [](In x) {
         const RandomKey key(tensor(int64_t{1}));
         return dropout(x[0]);
       }},
  });
}

TEST(GradientRules, HoldForSymbolicSizes) {
  const auto gradient = grad([](const Tensor& x) {
    const Tensor rows = unsqueeze(transpose(x), 0);
    const Tensor filtered = conv1d(rows, reshape(arange(18.0, x.dtype()), {2, 3, 3}), {}, 2, 1);
    const Tensors parts{slice(x, 0, 1, {}, 2),
                        slice(x, 0, {}, {}, -2),
                        concat({x, x * x}),
                        pad(x, {0, 0, 1, 2}),
                        cumsum(x, 0),
                        cumprod(x, 0),
                        cummax(x, 0),
                        prod(x, 0),
                        mean(x, 0),
                        max(x, 0),
                        slice_update(x, x[0], 0, -1),
                        max_pool1d(filtered, 3, 2, 1),
                        unfold(concat({x, x}), 0, x.size(0)),
                        scaled_dot_product_attention(x, x, x, {}, 0.0, true)};
    Tensor total = zeros({}, x.dtype());
    for (const Tensor& part : parts) {
      total += sum(sin(part));
    }
    return total;
  });
  const auto compiled = compile(gradient, {{0, 0, "S"}});
  for (const int rows : {1, 2, 11}) {
    const Tensor x = random_input({rows, 3}, DType::Float64, {.low = -1, .high = 1});
    EXPECT_THAT(compiled(x), IsCloseTo(gradient(x), 1e-10)) << rows;
  }
}

TEST(GradientRules, OfProductsAreExactAtZeros) {
  const Tensors inputs{input_of({2, 0, 3, 0, 0.5, 0, 0, 1.5}, {2, 4}, DType::Float64)};
  const Function products = [](In x) {
    return concat({prod(x[0], 1, true), cumprod(x[0], 1),
                   scatter_reduce(x[0] + 1, 1, repeated(), x[0], ScatterReduce::Prod)},
                  1);
  };
  EXPECT_TRUE(has_right_gradient(products, inputs));
  EXPECT_TRUE(has_right_gradient(derivative_of(products), inputs));
}

TEST(GradientRules, AtTiesZerosAndExtremesArePyTorchs) {
  using X = const Tensor&;
  struct Point {
    const char* name;
    Tensor (*function)(X);
    std::vector<double> at;
    std::vector<double> gradient;
  };
  const std::vector<Point> points = {
      {"relu", relu, {-1, 0, 1, kNaN}, {0, 0, 1, 1}},
      {"median", [](X x) { return median(x); }, {1, 2, 2, 3}, {0, 0.5, 0.5, 0}},
      {"nanmedian", [](X x) { return nanmedian(x); }, {2, kNaN, 2, 3}, {0.5, 0, 0.5, 0}},
      {"abs", abs, {-1, 0, kNaN}, {-1, 0, 0}},
      {"sqrt", sqrt, {0, -1}, {kInfinity, kNaN}},
      {"lgamma", lgamma, {0, -1, 1}, {-kInfinity, kNaN, -0.5772157}},
      {"maximum", [](X x) { return maximum(x, 1); }, {0, 1, 2, kNaN}, {0, 0.5, 1, 1}},
      {"clamp", [](X x) { return clamp(x, 0, 1); }, {0, 0.5, 1, kNaN}, {0, 1, 0, 0}},
      {"max", [](X x) { return max(x); }, {3, 1, 3}, {0.5, 0, 0.5}},
      {"max of NaN", [](X x) { return max(x); }, {1, kNaN, kNaN}, {0, 0.5, 0.5}},
      {"cummax", [](X x) { return cummax(x, 0); }, {1, 1, 0, kNaN, kNaN, 2}, {1, 2, 0, 1, 2, 0}},
      {"max_pool", [](X x) { return max_pool1d(unsqueeze(x, 0), 2); }, {1, 1, 0, 2}, {1, 0, 0, 1}},
      {"max_pool of NaN",
       [](X x) { return max_pool1d(unsqueeze(x, 0), 3); },
       {kNaN, kNaN, 1},
       {0, 1, 0}},
      {"fmin", [](X x) { return fmin(x, ones_like(x)); }, {0, 1, 2, kNaN}, {1, 1, 0, 0}},
      {"nextafter", [](X x) { return nextafter(x, 1); }, {0, 1, 2}, {1, 0, 1}},
      {"power of 0", [](X x) { return pow(x, 0); }, {0, 2, kNaN}, {0, 0, 0}},
      {"0 to a power", [](X x) { return pow(0, x); }, {0, 2, -1}, {0, 0, -kInfinity}},
      {"atan2", [](X x) { return atan2(x, 0); }, {0}, {0}},
      {"norm", [](X x) { return norm(x); }, {0, 0}, {0, 0}},
      {"norm below 1", [](X x) { return vector_norm(x, 0.5); }, {0, 1}, {0, 1}},
      {"stddev", [](X x) { return stddev(x); }, {1, 1}, {0, 0}},
      {"hardswish", hardswish, {-3, 3}, {0, 1}},
      {"sigmoid", sigmoid, {-1000, 0, 1000}, {0, 0.25, 0}},
      {"silu", silu, {-1000, 0, 1000}, {0, 0.5, 1}},
      {"gelu", [](X x) { return gelu(x) + gelu(x, "tanh"); }, {-1000, 0, 1000}, {0, 1, 2}},
      {"softplus", [](X x) { return softplus(x); }, {-1000, 0, 1000}, {0, 0.5, 1}},
      {"elu", [](X x) { return elu(x); }, {-1000, 0, 1000}, {0, 1, 1}},
      {"logaddexp", [](X x) { return logaddexp(x, 0); }, {-kInfinity, 0, kInfinity}, {0, 0.5, 1}},
      {"logsumexp", [](X x) { return logsumexp(x); }, {-kInfinity, 1000, 1000}, {0, 0.5, 0.5}},
      {"softmax", [](X x) { return softmax(x, 0)[1]; }, {-kInfinity, 1000, 1000}, {0, 0.25, -0.25}},
      {"cross entropy",
       [](X x) { return cross_entropy(x, tensor(0)); },
       {-1000, 1000, -kInfinity},
       {-1, 1, 0}},
      {"binary cross entropy",
       [](X x) { return binary_cross_entropy_with_logits(x, tensor(1.0F), Reduction::Sum); },
       {-1000, 0, 1000},
       {-1, -0.5, 0}},
      {"attention to nothing",
       [](X x) {
         const Tensor row = unsqueeze(x, 0);
         return scaled_dot_product_attention(row, row, row, tensor(false));
       },
       {1, 2},
       {0, 0}},
  };
  for (const Point& point : points) {
    const auto gradient = grad([&](X x) { return sum(point.function(x)); });
    EXPECT_THAT(gradient(input_of(point.at, {point.at.size()})), HasValues(point.gradient, 1e-6))
        << point.name;
  }
}

}  // namespace
}  // namespace frit::test
