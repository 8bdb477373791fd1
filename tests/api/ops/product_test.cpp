// Products, convolutions and pooling.
#include <algorithm>
#include <array>
#include <limits>
#include <map>
#include <numeric>

#include "api/loops.h"

namespace frit::test::loops {
namespace {

/// The sum of products that an equation with "->" and without "..." stands for.
TensorMatcher sums_products(std::string equation, const std::vector<Tensor>& operands) {
  const std::string output = equation.substr(equation.find('>') + 1);
  equation.resize(equation.find('-'));
  std::vector<std::string> terms(1);
  std::map<char, int64_t> extents;
  for (const char letter : equation) {
    if (letter == ',') {
      terms.emplace_back();
      continue;
    }
    const int64_t extent = operands[terms.size() - 1].shape()[terms.back().size()];
    extents[letter] = extent == 1 && extents.contains(letter) ? extents[letter] : extent;
    terms.back() += letter;
  }
  std::string letters;
  Shape all;
  for (const auto& [letter, extent] : extents) {
    letters += letter;
    all.emplace_back(extent);
  }
  const auto pick = [&](const std::string& term, const Index& index) {
    Index picked;
    for (const char letter : term) {
      picked.push_back(index[letters.find(letter)]);
    }
    return picked;
  };
  const std::vector<Array> arrays(operands.begin(), operands.end());
  std::map<Index, double> sums;
  for (const Index& index : indices_of(all)) {
    double product = 1;
    for (size_t i = 0; i < terms.size(); ++i) {
      product *= arrays[i][pick(terms[i], index)];
    }
    sums[pick(output, index)] += product;
  }
  return follows(pick(output, {all.begin(), all.end()}), [&](const Index& at) { return sums[at]; });
}

/// Whole numbers, whose sums of products are exact.
Tensor whole(const Shape& shape, DType dtype = DType::Float32) {
  return random_input(shape, dtype, {.low = -4, .high = 4, .whole = true});
}

TEST(Products, FollowTheirEquations) {
  struct Case {
    Tensor (*product)(const Tensor&, const Tensor&);
    Shape left;
    Shape right;
    const char* equation;
  };
  const std::vector<Case> cases = {
      {matmul, {7, 5}, {5, 19}, "ik,kj->ij"},
      {matmul, {5}, {5, 19}, "k,kj->j"},
      {matmul, {7, 5}, {5}, "ik,k->i"},
      {matmul, {5}, {5}, "k,k->"},
      {matmul, {5}, {2, 5, 3}, "k,bkj->bj"},
      {matmul, {2, 3, 5}, {5, 4}, "bik,kj->bij"},
      {matmul, {3, 5}, {2, 5, 4}, "ik,bkj->bij"},
      {matmul, {2, 1, 3, 5}, {4, 5, 2}, "abik,bkj->abij"},
      {matmul, {3, 1}, {1, 4}, "ik,kj->ij"},
      {matmul, {3, 0}, {0, 4}, "ik,kj->ij"},
      {matmul, {0, 3}, {3, 4}, "ik,kj->ij"},
      {dot, {2, 3, 5}, {4, 5, 2}, "aik,bkj->aibj"},
      {outer, {3}, {4}, "i,j->ij"},
      {[](auto& a, auto& b) { return linear(a, b); }, {2, 3, 5}, {4, 5}, "bik,jk->bij"},
      {[](auto& a, auto& b) { return tensordot(a, b); }, {2, 3, 4}, {3, 4, 5}, "ikl,klj->ij"},
      {[](auto& a, auto& b) { return tensordot(a, b, {0, -1}, {2, 0}); },
       {2, 3, 4},
       {4, 5, 2},
       "kil,ljk->ij"},
  };
  for (const auto& [product, left, right, equation] : cases) {
    const Tensor a = whole(left);
    const Tensor b = whole(right);
    EXPECT_THAT(product(a, b), sums_products(equation, {a, b})) << left << " by " << right;
  }
}

TEST(Products, EinsumFollowsItsEquation) {
  struct Case {
    const char* equation;
    std::vector<Shape> shapes;
    const char* spelled_out = equation;
  };
  const std::vector<Case> cases = {
      {"ij->ji", {{2, 3}}},
      {"ii->i", {{4, 4}}},
      {"iji->j", {{3, 2, 3}}},
      {"iiji->ij", {{3, 3, 2, 3}}},
      {"bij,bjk->kib", {{2, 3, 4}, {2, 4, 5}}},
      {"ij,ij->i", {{3, 4}, {1, 4}}},
      {"ij,kl->i", {{3, 4}, {2, 5}}},
      {"ij,jk->ik", {{3, 1}, {4, 5}}},
      {"ij,jk,kl,l->i", {{3, 4}, {4, 5}, {5, 2}, {2}}},
      {"ik,jk,lk->ijl", {{2, 4}, {3, 4}, {2, 4}}},
      {",i->i", {{}, {3}}},
      {"ii", {{4, 4}}, "ii->"},
      {"kj, jB", {{2, 3}, {3, 4}}, "kj,jB->Bk"},
      {"...ij,...jk", {{2, 1, 3, 4}, {5, 4, 2}}, "abij,bjk->abik"},
      {"i...j->j", {{2, 3, 4}}, "iaj->j"},
  };
  for (const auto& [equation, shapes, spelled_out] : cases) {
    std::vector<Tensor> operands(shapes.size());
    std::ranges::transform(shapes, operands.begin(), [](auto& shape) { return whole(shape); });
    EXPECT_THAT(einsum(equation, operands), sums_products(spelled_out, operands)) << equation;
  }
}

TEST(Products, EinsumTakesTheDiagonalsOfLettersRepeatedInAnyOrder) {
  const Tensor x = whole({2, 2, 2, 2, 2});
  for (const Index& letters : indices_of({3, 3, 3, 3, 3})) {
    std::string equation;
    std::string output;
    for (const int64_t letter : letters) {
      const char name = "ijk"[letter];
      output.append(equation.find(name) == std::string::npos ? 1 : 0, name);
      equation.push_back(name);
    }
    equation.append("->").append(output);
    EXPECT_THAT(einsum(equation, x), sums_products(equation, {x})) << equation;
  }
}

TEST(Products, KeepThePromotedDType) {
  for (const DType dtype : {DType::Int32, DType::Int64, DType::BFloat16, DType::Float64}) {
    const Tensor a = whole({3, 5}, dtype);
    const Tensor b = whole({5, 4}, DType::Int8);
    EXPECT_THAT(matmul(a, b), AllOf(HasDType(dtype), sums_products("ik,kj->ij", {a, b})));
  }
  // A sum in float16 would stall at 2048.
  const Tensor halves = ones({2, 3000}, DType::Float16);
  EXPECT_THAT(linear(halves, halves, tensor({2, 4}, DType::Float16)),
              AllOf(HasDType(DType::Float16), HasValues({3002, 3004, 3002, 3004})));
}

TEST(Products, RefuseMisuse) {
  const Tensor a = ones({2, 3});
  expect_refusals({
      {[&] { matmul(a, a); }, "(3 and 2).\nDid you mean to transpose"},
      {[&] { matmul(a, ones({})); }, "use * to scale"},
      {[&] { matmul(ones({2, 2, 2}), ones({3, 2, 2})); }, "the batch sizes 2 and 3 differ"},
      {[&] { matmul(a > 0, transpose(a) > 0); }, "not defined for bool"},
      {[&] { linear(a, transpose(a)); }, "[Out, In]"},
      {[&] { linear(a, a, ones({3})); }, "linear: the bias has shape [3]"},
      {[&] { dot(a, a); }, "differ in size"},
      {[&] { tensordot(a, a, 3); }, "cannot sum over 3 axes"},
      {[&] { tensordot(a, a, {0, 1}, {0}); }, "do not pair up"},
      {[&] { einsum("i1->i", a); }, "cannot read"},
      {[&] { einsum("ij,jk", a); }, "takes 2 operands, not 1"},
      {[] { einsum(std::string(64, ','), std::vector(65, tensor(1))); }, "at most 64 operands"},
      {[&] { einsum("ijk", a); }, "name 3 axes"},
      {[&] { einsum("ii", a); }, "must be equal"},
      {[&] { einsum("ij,jk", a, a); }, "'j' has size 2"},
      {[&] { einsum("ij->k", a); }, "in none of the operands"},
      {[&] { einsum("ij->ii", a); }, "more than once"},
  });
}

/// The settings of a convolution or a pooling, with one number for each spatial axis.
struct Geometry {
  Shape input;
  Shape output;
  Index kernel;
  Index stride;
  Index padding;
  Index dilation = Index(kernel.size(), 1);

  /// What `tap` of the window at `position` reads in a batch, or nothing for padding.
  std::optional<Index> source(Index position, const Index& tap) const {
    for (size_t axis = 0; axis < tap.size(); ++axis) {
      int64_t& at = position[axis + 2];
      at = at * stride[axis] - padding[axis] + tap[axis] * dilation[axis];
      if (at < 0 || at >= input[axis + 2]) {
        return std::nullopt;
      }
    }
    return position;
  }

  /// The elements of x in the window at `position`.
  std::vector<double> window(const Array& x, const Index& position) const {
    std::vector<double> values;
    for (const Index& tap : indices_of(kernel)) {
      if (const auto at = source(position, tap)) {
        values.push_back(x[*at]);
      }
    }
    return values;
  }
};

/// A convolution and its transpose run over the same triples of input, weight and output.
void check_convolutions(const Geometry& g, int64_t groups, const Index& output_padding) {
  SCOPED_TRACE(to_string(g.input));
  Shape weight_shape = g.kernel;
  weight_shape.insert(weight_shape.begin(), {g.output[1], g.input[1] / groups});
  const std::vector<Tensor> in{whole(g.input), whole(g.output), whole(weight_shape),
                               whole({g.output[1]}), whole({g.input[1]})};
  const std::vector<Array> arrays(in.begin(), in.end());
  std::map<Index, double> forward;
  std::map<Index, double> backward;
  for (const Index& out : indices_of(g.output)) {
    for (const Index& tap : indices_of(weight_shape)) {
      auto at = tap[0] == out[1] ? g.source(out, {tap.begin() + 2, tap.end()}) : std::nullopt;
      if (at) {
        (*at)[1] = out[1] / (g.output[1] / groups) * weight_shape[1] + tap[1];
        forward[out] += arrays[0][*at] * arrays[2][tap];
        backward[*at] += arrays[1][out] * arrays[2][tap];
      }
    }
  }
  const size_t rank = g.kernel.size() - 1;
  const auto convolve = std::array{conv1d, conv2d, conv3d}[rank];
  const auto transposed = std::array{conv_transpose1d, conv_transpose2d, conv_transpose3d}[rank];
  EXPECT_THAT(convolve(in[0], in[2], in[3], g.stride, g.padding, g.dilation, groups),
              follows(g.output, [&](const Index& at) { return forward[at] + arrays[3][{at[1]}]; }));
  EXPECT_THAT(
      transposed(in[1], in[2], in[4], g.stride, g.padding, output_padding, groups, g.dilation),
      follows(g.input, [&](const Index& at) { return backward[at] + arrays[4][{at[1]}]; }));
}

TEST(Convolution, AndItsTransposeFollowTheirDefinitions) {
  check_convolutions({{2, 3, 20}, {2, 4, 18}, {3}, {1}, {0}}, 1, {0});
  check_convolutions({{1, 4, 12}, {1, 6, 4}, {3}, {3}, {2}, {2}}, 2, {2});
  check_convolutions({{1, 2, 4}, {1, 2, 9}, {2}, {1}, {3}}, 1, {0});
  check_convolutions({{2, 3, 6, 9}, {2, 5, 3, 9}, {3, 3}, {2, 1}, {1, 1}}, 1, {1, 0});
  check_convolutions({{1, 3, 5, 6}, {1, 3, 5, 4}, {3, 2}, {1, 1}, {1, 0}, {1, 2}}, 3, {0, 0});
  check_convolutions({{2, 4, 3, 3}, {2, 2, 3, 3}, {1, 1}, {1, 1}, {0, 0}}, 1, {0, 0});
  check_convolutions({{1, 2, 3, 4, 5}, {1, 3, 2, 3, 3}, {2, 2, 3}, {1, 2, 1}, {0, 1, 0}}, 1, {0});
  // Strided windows that leave gaps, and that overlap too often to be added up as patches.
  check_convolutions({{2, 3, 9, 7}, {2, 6, 3, 4}, {2, 1}, {3, 2}, {0, 0}}, 3, {1, 0});
  check_convolutions({{1, 2, 40}, {1, 3, 4}, {35}, {2}, {1}}, 1, {1});
}

TEST(Convolution, TakesOneSample) {
  const Tensor x = input_of({1, 2, 3, 4}, {1, 4});
  const Tensor weight = input_of({1, 10}, {1, 1, 2});
  EXPECT_THAT(conv1d(x, weight), AllOf(HasShape({1, 3}), HasValues({21, 32, 43})));
  EXPECT_THAT(conv_transpose1d(x, weight), HasValues({1, 12, 23, 34, 40}));
}

double total(const std::vector<double>& values) {
  return std::accumulate(values.begin(), values.end(), 0.0);
}

TEST(Pooling, FollowsItsDefinition) {
  const std::vector<std::pair<Geometry, bool>> cases = {
      {{{2, 2, 11}, {2, 2, 5}, {3}, {2}, {0}}, false},
      {{{1, 2, 5}, {1, 2, 3}, {2}, {2}, {1}}, true},
      {{{1, 2, 6, 7}, {1, 2, 3, 4}, {3, 3}, {2, 2}, {1, 1}}, false},
      {{{1, 2, 6, 7}, {1, 2, 4, 3}, {3, 2}, {2, 3}, {1, 0}}, true},
      {{{1, 1, 4, 4, 5}, {1, 1, 2, 3, 2}, {2, 2, 2}, {2, 1, 2}, {0, 0, 0}}, false},
  };
  for (const auto& [geometry, ceil_mode] : cases) {
    const Geometry& g = geometry;
    SCOPED_TRACE(to_string(g.output));
    const Tensor x = random_input(g.input, DType::Float32, {.low = -3, .high = 1});
    const Array values(x);
    const auto largest = std::array{max_pool1d, max_pool2d, max_pool3d}[g.kernel.size() - 1];
    const auto average = std::array{avg_pool1d, avg_pool2d, avg_pool3d}[g.kernel.size() - 1];
    EXPECT_THAT(
        largest(x, g.kernel, g.stride, g.padding, 1, ceil_mode),
        follows(g.output, [&](const Index& at) { return std::ranges::max(g.window(values, at)); }));
    EXPECT_THAT(average(x, g.kernel, g.stride, g.padding, ceil_mode, false, {}),
                follows(g.output, [&](const Index& at) {
                  return total(g.window(values, at)) / g.window(values, at).size();
                }));
  }
}

TEST(Pooling, CountsPaddingButNotOverhang) {
  const Tensor x = input_of({3, 6, 9, 12}, {1, 4});
  EXPECT_THAT(avg_pool1d(x, 3, 2, 1), HasValues({3, 9}));
  EXPECT_THAT(avg_pool1d(x, 3, 2, 1, true), HasValues({3, 9, 6}));
}

TEST(Pooling, MaximumDilatesKeepsNaNAndTakesIntegers) {
  const double nan = std::numeric_limits<double>::quiet_NaN();
  EXPECT_THAT(max_pool1d(input_of({1, 9, 3, 2, nan}, {1, 5}), 2, 1, 0, 2), HasValues({3, 9, nan}));
  EXPECT_THAT(max_pool1d(input_of({-5, -7, -3}, {1, 3}, DType::Int8), 2, {}, 1),
              AllOf(HasDType(DType::Int8), HasValues({-5, -3})));
}

TEST(Pooling, AdaptiveWindowsCoverTheInput) {
  const Tensor x = random_input({2, 7, 10});
  const Array values(x);
  for (const Index& size : {Index{1, 1}, {3, 5}, {5, 4}, {9, 13}}) {
    const auto mean_at = [&](const Index& at) {
      std::vector<double> window;
      for (int64_t i = at[1] * 7 / size[0]; i * size[0] < (at[1] + 1) * 7; ++i) {
        for (int64_t j = at[2] * 10 / size[1]; j * size[1] < (at[2] + 1) * 10; ++j) {
          window.push_back(values[{at[0], i, j}]);
        }
      }
      return total(window) / window.size();
    };
    EXPECT_THAT(adaptive_avg_pool2d(x, size), follows({2, size[0], size[1]}, mean_at));
  }
  EXPECT_THAT(adaptive_avg_pool1d(input_of({1, 3, 7}, {1, 3}), 2), HasValues({2, 5}));
  EXPECT_THAT(adaptive_avg_pool3d(reshape(arange(8.0), {1, 2, 2, 2}), 1), HasValues({3.5}));
}

TEST(Pooling, AndConvolutionRefuseMisuse) {
  const Tensor x = ones({1, 4, 5, 5});
  const Tensor weight = ones({2, 4, 3, 3});
  expect_refusals({
      {[&] { conv2d(x[0][0], weight); }, "conv2d: the input must be [N, C] or [C]"},
      {[&] { conv2d(x, weight[0]); }, "the weight must have two channel axes"},
      {[&] { conv2d(x, ones({2, 3, 3, 3})); }, "has 4 channels"},
      {[&] { conv2d(x, weight, ones({3})); }, "the bias must have shape [2]"},
      {[&] { conv2d(x, weight, {}, 0); }, "the stride must be at least 1"},
      {[&] { conv2d(x, weight, {}, {1, 1, 1}); }, "one for each of the 2 spatial axes"},
      {[&] { conv2d(x, weight, {}, 1, 0, 3); }, "the kernel spans 7 elements"},
      {[&] { conv2d(x, weight, {}, 1, 0, 1, 0); }, "does not split into 0 groups"},
      {[&] { conv_transpose2d(x, transpose(weight, 0, 1), {}, 2, 0, 2); }, "output padding 2"},
      {[&] { conv_transpose2d(x, transpose(weight, 0, 1), {}, 2, 50); }, "would be empty"},
      {[&] { max_pool2d(x, 2, 2, 2); }, "at most half of the kernel"},
      {[&] { max_pool2d(ones({1, 0, 3}), 1); }, "an empty spatial axis"},
      {[&] { avg_pool2d(x.to(DType::Int32), 2); }, "must be floating"},
      {[&] { adaptive_avg_pool2d(x, 0); }, "the output size must be at least 1"},
  });
}

}  // namespace
}  // namespace frit::test::loops
