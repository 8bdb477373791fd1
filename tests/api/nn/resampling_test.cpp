/// Resizing, sampling and pooling of images and of embeddings, against PyTorch's values.

#include "api/known_values.h"
#include "api/loops.h"

namespace frit::test {
namespace {

using enum DType;

Tensor table() { return tensor({{1, 8}, {5, 2}, {3, 4}}).to(Float32); }
Tensor row() { return input_of({1, 5, 2, 8, 3}, {1, 1, 5}); }
Tensor image() { return input_of({1, 5, 2, 8, 3, 4}, {1, 1, 2, 3}); }

TEST(Resampling, HasPyTorchsValuesInEachMode) {
  const Tensor grid = input_of({-1, -1, 0.25, 0.5, 1.5, -0.25}, {1, 1, 3, 2});
  expect_known({
      {interpolate(row(), 3), Float32, {1, 1, 3}, {1, 5, 8}},
      {interpolate(row(), 3, {}, "nearest-exact"), Float32, {1, 1, 3}, {1, 2, 3}},
      {interpolate(row(), 3, {}, "area"), Float32, {1, 1, 3}, {3, 5, 5.5}},
      {interpolate(row(), {}, {1.5}, "linear"),
       Float32,
       {1, 1, 7},
       {1, 3, 4.5, 2.5, 5, 7.166666, 3.833333}},
      {interpolate(image(), {3, 2}, {}, "bilinear", true),
       Float32,
       {1, 1, 3, 2},
       {1, 2, 4.5, 3, 8, 4}},
      {interpolate(unsqueeze(image(), 0), {1, 1, 4}, {}, "trilinear"),
       Float32,
       {1, 1, 1, 1, 4},
       {4.5, 4.1875, 3.625, 3}},
      {interpolate(image(), {1, 4}, {}, "bicubic"),
       Float32,
       {1, 1, 1, 4},
       {4.535889, 4.290039, 3.584717, 2.928223}},
      {interpolate(image(), {2, 2}, {}, "bilinear", false, true),
       Float32,
       {1, 1, 2, 2},
       {2.5, 3.125, 6.125, 3.625}},
      {interpolate(image(), {1, 2}, {}, "bicubic", false, true),
       Float32,
       {1, 1, 1, 2},
       {4.365169, 3.329855}},
      {grid_sample(image(), grid), Float32, {1, 1, 1, 3}, {0.25, 3.375, 0}},
      {grid_sample(image(), grid, "nearest", "border"), Float32, {1, 1, 1, 3}, {1, 3, 2}},
      {grid_sample(image(), grid, "bicubic", "reflection", true),
       Float32,
       {1, 1, 1, 3},
       {1, 3.031616, 3.445435}},
  });
}

TEST(Resampling, PoolsWindowsAndBags) {
  const Tensor picks = tensor({0, 2, 1, 1, 2});
  const Tensor offsets = tensor({0, 2, 2});
  expect_known({
      {max_pool2d_with_indices(image(), 2, 1).values, Float32, {1, 1, 1, 2}, {8, 5}},
      {max_pool2d_with_indices(image(), 2, 1).indices, Int64, {1, 1, 1, 2}, {3, 1}},
      {adaptive_max_pool1d(row(), 3).values, Float32, {1, 1, 3}, {5, 8, 8}},
      {adaptive_max_pool1d(row(), 3).indices, Int64, {1, 1, 3}, {1, 3, 3}},
      {avg_pool2d(image().to(Int64), 2, 1, 0, false, true, 3), Int64, {1, 1, 1, 2}, {5, 4}},
      {embedding_bag(picks, table(), offsets), Float32, {3, 2}, {2, 6, 0, 0, 4.333333, 2.666667}},
      {embedding_bag(picks, table(), offsets, "max"), Float32, {3, 2}, {3, 8, 0, 0, 5, 4}},
      {embedding_bag(picks, table(), tensor({0, 2, 5}), "sum", row()[0][0], true, -1),
       Float32,
       {2, 2},
       {1, 8, 50, 20}},
      {embedding_bag(tensor({{0, 1}, {2, 2}}), table()), Float32, {2, 2}, {3, 5, 3, 4}},
  });
}

TEST(Resampling, RefusesMisuse) {
  const Tensor picks = tensor({0, 2});
  const Tensor symbolic = placeholder({1, 1, size_symbol("S")});
  loops::expect_refusals({
      {[&] { interpolate(row(), 2, {}, "cubic"); }, R"(the mode is one of "nearest", )"},
      {[&] { interpolate(row(), 2, {}, "bilinear"); },
       "followed by 2 spatial sizes, not [1, 1, 5]"},
      {[&] { interpolate(row(), {}); }, "give a size, or a positive scale factor"},
      {[&] { interpolate(row(), {}, {0.1}); }, "the size must be at least 1"},
      {[&] { interpolate(row(), 2, {}, "nearest", true); }, "can neither align corners"},
      {[&] { interpolate(symbolic, {}, {1.5}); }, "cannot scale the symbolic size S by 1.5"},
      {[&] { interpolate(symbolic, 2, {}, "linear", false, true); }, "needs numbers"},
      {[&] { grid_sample(image(), image()); }, "[N, Rows, Columns, 2]"},
      {[&] { avg_pool2d(image(), 1, 1, 0, false, true, 0); }, "the divisor cannot be zero"},
      {[&] { embedding_bag(picks, table()); }, "a vector with offsets, or a matrix without"},
      {[&] { embedding_bag(picks, table(), picks, "max", table()[0]); }, R"(need the mode "sum")"},
      {[&] { embedding_bag(picks, table(), picks, "sum", {}, false, 3); }, "not one of the 3 rows"},
      {[&] { eval(embedding_bag(picks, table(), tensor({1, 2}))); }, "the offsets must rise"},
      {[&] { eval(embedding_bag(picks, table(), tensor({0, 2, 1}))); }, "the offsets must rise"},
      {[&] { eval(embedding_bag(picks, table(), tensor({0, 99}))); }, "the offsets must rise"},
      {[&] { interpolate(row(), {}, {1e30}); }, "interpolate: cannot scale"},
  });
}

}  // namespace
}  // namespace frit::test
