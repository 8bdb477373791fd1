/// Order statistics, searches, indexing by tensors and distances, against PyTorch's values.

#include "api/known_values.h"
#include "api/loops.h"

namespace frit::test {
namespace {

using enum DType;

Tensor matrix() { return input_of({3, 1, 4, 1, 5, 9, 2, 6}, {2, 4}); }
Tensor table() { return tensor({{1, 8}, {5, 2}, {3, 4}}).to(Float32); }
Tensor row() { return input_of({1, 5, 2, 8, 3}, {1, 1, 5}); }

TEST(Selection, RanksSearchesAndRunningExtremes) {
  const Tensor holes = input_of({2, kNan, 1, 7, kNan, kNan, kNan, kNan}, {2, 4});
  expect_known({
      {kthvalue(matrix(), 3).values, Float32, {2}, {3, 6}},
      {kthvalue(matrix(), 3).indices, Int64, {2}, {0, 3}},
      {median(matrix(), 0, true).values, Float32, {1, 4}, {3, 1, 2, 1}},
      {median(matrix(), 0, true).indices, Int64, {1, 4}, {0, 0, 1, 0}},
      {median(matrix()), Float32, {}, {3}},
      {median(holes, 1).values, Float32, {2}, {kNan, kNan}},
      {nanmedian(holes, 1).values, Float32, {2}, {2, kNan}},
      {nanmedian(holes), Float32, {}, {2}},
      {searchsorted(tensor({1, 4, 4, 6}), matrix()), Int64, {2, 4}, {1, 0, 1, 0, 3, 4, 1, 3}},
      {searchsorted(sort(matrix()), matrix(), true), Int64, {2, 4}, {3, 2, 4, 2, 2, 4, 1, 3}},
      {searchsorted(matrix()[1], 5.5, false, argsort(matrix()[1])), Int64, {}, {2}},
      {bucketize(matrix(), tensor({1, 4}), true), Int64, {2, 4}, {1, 1, 2, 1, 2, 2, 1, 2}},
      {cummax_with_indices(matrix(), 1).values, Float32, {2, 4}, {3, 3, 4, 4, 5, 9, 9, 9}},
      {cummax_with_indices(matrix(), 1).indices, Int64, {2, 4}, {0, 0, 2, 2, 0, 1, 1, 1}},
      {cummin_with_indices(matrix(), -1).indices, Int64, {2, 4}, {0, 1, 1, 3, 0, 0, 2, 2}},
      {logcumsumexp(tensor({-1000.F, -1000.F, 0.F}), 0), Float32, {3}, {-1000, -999.3068, 0}},
  });
}

TEST(Selection, SizesThatDependOnTheData) {
  const Tensor counts = tensor({3, 0, 3, 1});
  expect_known({
      {nonzero(matrix() > 4), Int64, {3, 2}, {1, 0, 1, 1, 1, 3}},
      {nonzero(matrix() > 9), Int64, {0, 2}, {}},
      {masked_select(matrix(), counts == 3), Float32, {4}, {3, 4, 5, 2}},
      {masked_select(matrix(), matrix() > 5, 3), Float32, {3}, {9, 6, 0}},
      {unique(counts).values, Int32, {3}, {0, 1, 3}},
      {unique(counts).inverse, Int64, {4}, {2, 0, 2, 1}},
      {unique(counts, 4).counts, Int64, {4}, {1, 1, 2, 0}},
      {unique(counts, 2).counts, Int64, {2}, {1, 1}},
      {unique(zeros({0})).values, Float32, {0}, {}},
      {unique(input_of({kNan, 1, kNan}, {3})).values, Float32, {3}, {1, kNan, kNan}},
      {unique_consecutive(matrix() > 3).counts, Int64, {6}, {2, 1, 1, 2, 1, 1}},
      {bincount(counts), Int64, {4}, {1, 1, 0, 2}},
      {bincount(counts, matrix()[0], 5), Float32, {5}, {1, 1, 0, 7, 0}},
      {bincount(counts, {}, 0, 2), Int64, {2}, {1, 1}},
  });
  EXPECT_THROW(eval(bincount(counts - 1)), Error);
}

TEST(Selection, TensorsAndMasksNamePositions) {
  const Tensor rows = tensor({1, 0});
  const Tensor columns = tensor({-1, 2});
  const Tensor mask = matrix() > 3;
  expect_known({
      {matrix()[rows], Float32, {2, 4}, {5, 9, 2, 6, 3, 1, 4, 1}},
      {matrix()[{rows, columns}], Float32, {2}, {6, 4}},
      {matrix()[{Tensor(), columns}], Float32, {2, 2}, {1, 4, 6, 2}},
      {index_put(matrix(), {mask}, 10, true), Float32, {2, 4}, {3, 1, 14, 1, 15, 19, 2, 16}},
      {index_put(matrix(), {Tensor(), mask[0]}, 0), Float32, {2, 4}, {3, 1, 0, 1, 5, 9, 0, 6}},
      {index_put(matrix(), {rows > 0}, matrix()[1]), Float32, {2, 4}, {5, 9, 2, 6, 5, 9, 2, 6}},
      {put(matrix(), columns, tensor({7, 8})), Float32, {2, 4}, {3, 1, 8, 1, 5, 9, 2, 7}},
      {index_fill(matrix(), 1, columns, 0), Float32, {2, 4}, {3, 1, 0, 0, 5, 9, 0, 0}},
      {index_copy(matrix(), 0, rows, matrix()), Float32, {2, 4}, {5, 9, 2, 6, 3, 1, 4, 1}},
      {index_reduce(matrix(), 0, rows * 0, matrix(), ScatterReduce::Mean),
       Float32,
       {2, 4},
       {3.666667, 3.666667, 3.333333, 2.666667, 5, 9, 2, 6}},
      {diagonal_scatter(matrix(), columns, -1, 1, 0), Float32, {2, 4}, {3, -1, 4, 1, 5, 9, 2, 6}},
      {masked_scatter(matrix(), mask, arange(5)), Float32, {2, 4}, {3, 1, 0, 1, 1, 2, 2, 3}},
      {nonzero_static(mask, 5), Int64, {5, 2}, {0, 2, 1, 0, 1, 1, 1, 3, -1, -1}},
      {pad(row(), {2, -6}, PadMode::Reflect), Float32, {1, 1, 1}, {2}},
  });
}

TEST(Selection, FloatFunctionsAndDistances) {
  const Tensor a = input_of({1, kNan, kNan, 4}, {4});
  const Tensor b = input_of({2, 3, kNan, -1}, {4});
  expect_known({
      {fmax(a, b), Float32, {4}, {2, 3, kNan, 4}},
      {fmin(a, b), Float32, {4}, {1, 3, kNan, -1}},
      {round(tensor({1.26F, -314.F}), 1), Float32, {2}, {1.3, -314}},
      {round(tensor({1.26F, -314.F}), -2), Float32, {2}, {0, -300}},
      {ldexp(tensor({3.F, 1e-30F}), tensor({-1, 130})), Float32, {2}, {1.5, 1.361129e+09}},
      {(nextafter(tensor({1.F, 1.F}), tensor({2, 0})) - 1) * (1 << 24), Float32, {2}, {2, -1}},
      {logspace(1, -1, 3, 4), Float32, {3}, {4, 1, 0.25}},
      {elu(tensor({-1.F, 2.F}), 2, 3, 0.5), Float32, {2}, {-2.360816, 6}},
      {safe_softmax(log(tensor({{1, 3}, {0, 0}}))), Float32, {2, 2}, {0.25, 0.7500001, 0, 0}},
      {binary_cross_entropy(tensor({0.F, 0.25F}), tensor({1.F, 0.5F}), {}, Reduction::None),
       Float32,
       {2},
       {100, 0.8369882}},
      {cdist(table(), slice(table(), 0, 0, 2), 1), Float32, {3, 2}, {0, 10, 10, 0, 6, 4}},
      {pdist(table()), Float32, {3}, {7.211102, 4.472136, 2.828427}},
  });
}

TEST(Selection, RefusesMisuse) {
  const Tensor x = matrix();
  const Tensor symbolic = placeholder({size_symbol("S")});
  loops::expect_refusals({
      {[&] { kthvalue(x, 0); }, "kthvalue: k is from 1 to 4, not 0"},
      {[&] { kthvalue(x, 5); }, "kthvalue: k is from 1 to 4, not 5"},
      {[&] { median(ones({2, 0}), 1); }, "median: axis 1 of [2, 0] is empty"},
      {[&] { searchsorted(x, table()); }, "searchsorted: the sequence [2, 4] must be a vector"},
      {[&] { searchsorted(symbolic, 1); }, "the length S of the sequence cannot be symbolic"},
      {[&] { bucketize(x, x); }, "bucketize: the boundaries must have shape [8]"},
      {[&] { logcumsumexp(symbolic, 0); }, "logcumsumexp: the length S of axis 0"},
      {[&] { x[x]; }, "indices are integers, not float32"},
      {[&] { index_put(x, {x > 3}, x[0]); }, "value for each position that a mask picks"},
      {[&] { index_put(x, {x[0] > 3}, 0); }, "index_put: the mask must have shape [2], not [4]"},
      {[&] { put(x, tensor({0}), x); }, "put: the flattened source must have shape [1]"},
      {[&] { index_copy(x, 0, tensor({0}), x); }, "index_copy: the source must have shape [1, 4]"},
      {[&] { diagonal_scatter(x, x[0]); }, "diagonal_scatter: the source must have shape [2]"},
      {[&] { masked_scatter(x, x, x); }, "masked_scatter: the mask is bool"},
      {[&] { cdist(x, table()); }, "cdist: the operands [2, 4] and [3, 2]"},
      {[&] { pdist(x, -1); }, "pdist: p must be at least 0"},
      {[&] { round(tensor(1), 1); }, "round: only floats have decimals"},
      {[&] { eval(binary_cross_entropy(x, x * 0)); }, "each input must be from 0 to 1"},
      {[&] { eval(normal(0, -x)); }, "a standard deviation cannot be negative"},
      {[&] { exponential(0, {2}); }, "exponential: the rate must be positive"},
      {[&] { geometric(1, {2}); }, "geometric: the probability must be above 0 and below 1"},
  });
}

}  // namespace
}  // namespace frit::test
