/// Reductions, views, joins, indexing and sorting.

#include "api/known_values.h"

namespace frit::test {
namespace {

using enum DType;

TEST(Reduction, OverOneSeveralOrAllAxes) {
  const Tensor x = input_of({1, -4, 3, 0, 5, 2, 5, -4}, {2, 2, 2});
  expect_known({
      {sum(x), Float32, {}, {8}},
      {sum(x, {0, -1}, true), Float32, {1, 2, 1}, {4, 4}},
      {sum(x, std::vector<int>()), Float32, {2, 2, 2}, {1, -4, 3, 0, 5, 2, 5, -4}},
      {sum(sum(x), 0), Float32, {}, {8}},
      {prod(x, 1), Float32, {2, 2}, {3, 0, 25, -8}},
      {max(x, 0), Float32, {2, 2}, {5, 2, 5, 0}},
      {min(x, {1, 2}), Float32, {2}, {-4, -4}},
      {argmax(x), Int64, {}, {4}},
      {argmin(x, -1, true), Int64, {2, 2, 1}, {1, 1, 1, 1}},
      {argmax(x, {2, 0}), Int64, {2}, {2, 2}},
      {any(x > 4, 0), Bool, {2, 2}, {1, 0, 1, 0}},
      {all(x, -1), Bool, {2, 2}, {1, 0, 1, 1}},
      {count_nonzero(x, 1), Int64, {2, 2}, {2, 1, 2, 2}},
      {mean(x, {0, 1}), Float32, {2}, {3.5, -1.5}},
      {var(x), Float32, {}, {12.57143}},
      {var(x, 0, false, 0), Float32, {2, 2}, {4, 9, 1, 4}},
      {stddev(x, -1), Float32, {2, 2}, {3.535534, 2.12132, 2.12132, 6.363961}},
      {logsumexp(x, {1, 2}, true), Float32, {2, 1, 1}, {3.170615, 5.717796}},
      {norm(x), Float32, {}, {9.797959}},
      {vector_norm(x, 0, {0, 1}), Float32, {2}, {4, 3}},
      {vector_norm(x, 1, {0, 1}), Float32, {2}, {14, 10}},
      {vector_norm(x, 3, {0, 1}), Float32, {2}, {6.526519, 5.142563}},
      {vector_norm(x, -1, {0, 1}), Float32, {2}, {0.576923, 0}},
      {vector_norm(x, kInf, {0, 1}), Float32, {2}, {5, 4}},
      {vector_norm(x, -kInf, {0, 1}), Float32, {2}, {1, 0}},
      {cumsum(x, 0), Float32, {2, 2, 2}, {1, -4, 3, 0, 6, -2, 8, -4}},
      {cumprod(x, -1), Float32, {2, 2, 2}, {1, -4, 3, 0, 5, 10, 5, -20}},
      {cummax(flatten(x), 0), Float32, {8}, {1, 1, 3, 3, 5, 5, 5, 5}},
      {cummin(flatten(x), 0), Float32, {8}, {1, -4, -4, -4, -4, -4, -4, -4}},
  });
}

TEST(Reduction, NanInfinitiesAndEmptyAxes) {
  const Tensor x = input_of({1, kNan, -kInf, -kInf, kInf, 1}, {3, 2});
  const Tensor none = zeros({2, 0});
  expect_known({
      {max(x, 1), Float32, {3}, {kNan, -kInf, kInf}},
      {argmin(x, 1), Int64, {3}, {1, 0, 1}},
      {logsumexp(x, 1), Float32, {3}, {kNan, -kInf, kInf}},
      {cummax(x, 0), Float32, {3, 2}, {1, kNan, 1, kNan, kInf, kNan}},
      {var(tensor(1.0f)), Float32, {}, {kNan}},
      {sum(none, 1), Float32, {2}, {0, 0}},
      {prod(none, 1), Float32, {2}, {1, 1}},
      {any(none, 1), Bool, {2}, {0, 0}},
      {all(none, 1), Bool, {2}, {1, 1}},
      {mean(none, 1), Float32, {2}, {kNan, kNan}},
      {var(none, 1), Float32, {2}, {kNan, kNan}},
      {logsumexp(none, 1), Float32, {2}, {-kInf, -kInf}},
      {cumsum(none, 1), Float32, {2, 0}, {}},
      {max(none, 0), Float32, {0}, {}},
  });
}

TEST(Reduction, NeitherOverflowsNorCancels) {
  const Tensor bytes = input_of({100, 100, 127}, {3}, Int8);
  const Tensor h = input_of({60000, 50000, 40000}, {3}, Float16);
  const Tensor far = input_of({1000001, 1000002, 1000003}, {3});
  expect_known({
      {sum(bytes), Int64, {}, {327}},
      {prod(bytes), Int64, {}, {1270000}},
      {cumsum(bytes > 0, 0), Int64, {3}, {1, 2, 3}},
      {mean(bytes), Float32, {}, {109}},
      {mean(h), Float16, {}, {49984}},
      {stddev(h), Float16, {}, {10000}},
      {norm(h / 100), Float16, {}, {877.5}},
      {sum(ones({3000}, BFloat16)), BFloat16, {}, {3008}},
      {var(far), Float32, {}, {1}},
      {logsumexp(far), Float32, {}, {1000003}},
  });
}

/// Views of a tensor in memory change strides, and those of a pending one are compiled.
class Views : public testing::TestWithParam<bool> {
 protected:
  static Tensor input(const Shape& shape) {
    const Tensor x = reshape(arange(shape.numel(), Int32), shape);
    eval(x);
    return GetParam() ? pending(x) : x;
  }
};
INSTANTIATE_TEST_SUITE_P(InMemoryAndPending, Views, testing::Bool());

TEST_P(Views, Rearrange) {
  const Tensor m = input({2, 3});
  const Tensor cube = input({2, 2, 2});
  expect_known({
      {reshape(m, {-1, 2}), Int32, {3, 2}, {0, 1, 2, 3, 4, 5}},
      {flatten(transpose(m)), Int32, {6}, {0, 3, 1, 4, 2, 5}},
      {flatten(cube, 1), Int32, {2, 4}, {0, 1, 2, 3, 4, 5, 6, 7}},
      {flatten(m[1][2]), Int32, {1}, {5}},
      {unflatten(m, 1, {1, -1}), Int32, {2, 1, 3}, {0, 1, 2, 3, 4, 5}},
      {squeeze(reshape(m, {1, 6, 1}), {1, -1}), Int32, {1, 6}, {0, 1, 2, 3, 4, 5}},
      {squeeze(m[1][2], 0), Int32, {}, {5}},
      {unsqueeze(m, -1), Int32, {2, 3, 1}, {0, 1, 2, 3, 4, 5}},
      {permute(cube, {1, 2, 0}), Int32, {2, 2, 2}, {0, 4, 1, 5, 2, 6, 3, 7}},
      {transpose(cube, 0, -1), Int32, {2, 2, 2}, {0, 4, 2, 6, 1, 5, 3, 7}},
      {moveaxis(cube, -1, 0), Int32, {2, 2, 2}, {0, 2, 4, 6, 1, 3, 5, 7}},
      {expand(m[0], {2, -1}), Int32, {2, 3}, {0, 1, 2, 0, 1, 2}},
      {tile(m[0], {2, 2}), Int32, {2, 6}, {0, 1, 2, 0, 1, 2, 0, 1, 2, 0, 1, 2}},
      {tile(m, {0}), Int32, {2, 0}, {}},
      {repeat_interleave(m, 2, 0), Int32, {4, 3}, {0, 1, 2, 0, 1, 2, 3, 4, 5, 3, 4, 5}},
      {repeat_interleave(m[0], 2), Int32, {6}, {0, 0, 1, 1, 2, 2}},
      {flip(m), Int32, {2, 3}, {5, 4, 3, 2, 1, 0}},
      {flip(m, 1), Int32, {2, 3}, {2, 1, 0, 5, 4, 3}},
      {roll(m, -4, 1), Int32, {2, 3}, {1, 2, 0, 4, 5, 3}},
      {roll(m, 1), Int32, {2, 3}, {5, 0, 1, 2, 3, 4}},
      {unfold(flatten(m), 0, 3, 2), Int32, {2, 3}, {0, 1, 2, 2, 3, 4}},
      {diagonal(m, 1), Int32, {2}, {1, 5}},
      {diagonal(m, -1), Int32, {1}, {3}},
      {diagonal(m, 5), Int32, {0}, {}},
      {diagonal(cube, 0, 2, 0), Int32, {2, 2}, {0, 5, 2, 7}},
      {contiguous(detach(transpose(m))), Int32, {3, 2}, {0, 3, 1, 4, 2, 5}},
  });
}

TEST_P(Views, Slice) {
  const Tensor v = input({6});
  const Tensor m = input({2, 3});
  expect_known({
      {slice(v, 0, 1, -1, 2), Int32, {2}, {1, 3}},
      {slice(v, 0, -99, 99), Int32, {6}, {0, 1, 2, 3, 4, 5}},
      {slice(v, 0, 4, 2), Int32, {0}, {}},
      {slice(v, 0, {}, {}, -2), Int32, {3}, {5, 3, 1}},
      {slice(v, 0, 99, 3, -1), Int32, {2}, {5, 4}},
      {slice(v, 0, -99, {}, -1), Int32, {0}, {}},
      {slice(v, 0, 2, {}, INT64_MAX), Int32, {1}, {2}},
      {slice(v, 0, 2, {}, INT64_MIN), Int32, {1}, {2}},
      {slice(m, {1, 0}, {2, 3}, {1, 2}), Int32, {1, 2}, {3, 5}},
      {m[-1], Int32, {3}, {3, 4, 5}},
      {select(m, 1, 2), Int32, {2}, {2, 5}},
      {narrow(v, 0, -3, 2), Int32, {2}, {3, 4}},
      {narrow(v, 0, 6, 0), Int32, {0}, {}},
      {narrow(m, 1, tensor(1), 2), Int32, {2, 2}, {1, 2, 4, 5}},
  });
}

TEST_P(Views, JoinSplitAndPad) {
  const Tensor v = input({4});
  const Tensor m = input({2, 2});
  expect_known({
      {concat({m, zeros({2, 0}), m + 0.5}, -1), Float32, {2, 4}, {0, 1, 0.5, 1.5, 2, 3, 2.5, 3.5}},
      {stack({v, -v}, -1), Int32, {4, 2}, {0, 0, 1, -1, 2, -2, 3, -3}},
      {split(v, 3).back(), Int32, {1}, {3}},
      {split(v, {1, 0, 3}).back(), Int32, {3}, {1, 2, 3}},
      {chunk(v, 3).back(), Int32, {2}, {2, 3}},
      {unbind(m, 1).back(), Int32, {2}, {1, 3}},
      {pad(m, {1, 0, 0, 1}, 9), Int32, {3, 3}, {9, 0, 1, 9, 2, 3, 9, 9, 9}},
      {pad(m, {{1, 0}, {0, -1}}), Int32, {3, 1}, {0, 0, 2}},
      {pad(v, {2, 3}, PadMode::Reflect), Int32, {9}, {2, 1, 0, 1, 2, 3, 2, 1, 0}},
      {pad(v, {-2, 3}, PadMode::Reflect), Int32, {5}, {2, 3, 2, 1, 0}},
      {pad(v, {2, 1}, PadMode::Circular), Int32, {7}, {2, 3, 0, 1, 2, 3, 0}},
      {pad(v, {1, -1}, PadMode::Circular), Int32, {4}, {2, 0, 1, 2}},
      {pad(m, {0, 2, 1, 0}, PadMode::Replicate),
       Int32,
       {3, 4},
       {0, 1, 1, 1, 0, 1, 1, 1, 2, 3, 3, 3}},
  });
}

TEST(Slicing, ViewsOfATensorInMemoryShareIt) {
  const Tensor x = random_input({4, 5});
  const std::vector<std::pair<Tensor, int>> rows{
      {reshape(x, {2, 10}), 0}, {transpose(x), 0},    {x[2], 10},
      {slice(x, 1, 3), 3},      {flip(x), 19},        {unfold(x, 1, 2), 0},
      {diagonal(x, -1), 5},     {split(x, 3)[1], 15}, {pad(x, {-1, -1}), 1},
  };
  for (const auto& [view, offset] : rows) {
    EXPECT_TRUE(view.is_evaluated());
    EXPECT_EQ(view.data<float>(), x.data<float>() + offset);
  }
}

TEST(Slicing, UpdatesLeaveTheOldValueAlone) {
  const Tensor m = input_of({1, 2, 3, 4, 5, 6}, {2, 3}, Int32);
  const Tensor row = input_of({-1.5, -2}, {2});
  expect_known({
      {slice_update(m, row, 1, -2), Int32, {2, 3}, {1, -1, -2, 4, -1, -2}},
      {slice_update(m, row, 1, 2, -2), Int32, {2, 3}, {-2, 2, -1, -2, 5, -1}},
      {slice_update(m, row, 1, tensor(0), 2), Int32, {2, 3}, {-1, 2, -2, -1, 5, -2}},
      {slice_update(m, tensor(0), 0, 1), Int32, {2, 3}, {1, 2, 3, 0, 0, 0}},
      {slice_update(m, 9, {0, 1}, {1, 99}), Int32, {2, 3}, {1, 9, 9, 4, 5, 6}},
      {slice_update(m, 9, {1}, {1}), Int32, {2, 3}, {1, 2, 3, 4, 5, 6}},
      {m, Int32, {2, 3}, {1, 2, 3, 4, 5, 6}},
  });
}

TEST(Indexing, Gathers) {
  const Tensor m = input_of({1, 2, 3, 4, 5, 6}, {2, 3}, Int32);
  const Tensor i = input_of({2, 0, 1, 1}, {2, 2}, Int64);
  const Tensor ends = input_of({-1, 0}, {2}, Int32);
  const Tensor cube = reshape(arange(12), {2, 3, 2});
  expect_known({
      {take(m, i, 1), Int32, {2, 2, 2}, {3, 1, 2, 2, 6, 4, 5, 5}},
      {take(m, ends), Int32, {2}, {6, 1}},
      {take(m, tensor(1), 0), Int32, {3}, {4, 5, 6}},
      {take_along_axis(m, unsqueeze(ends, 0), 1), Int32, {2, 2}, {3, 1, 6, 4}},
      {take_along_axis(unsqueeze(m[0], 0), i, 1), Int32, {2, 2}, {3, 1, 2, 2}},
      {index(m, {ends, i}), Int32, {2, 2}, {6, 1, 5, 2}},
      {index(cube, {Tensor(), ends}), Int64, {2, 2, 2}, {4, 5, 0, 1, 10, 11, 6, 7}},
      {index(cube, {Tensor(), i[0], ends}), Int64, {2, 2}, {5, 0, 11, 6}},
      {index(cube, {ends, Tensor(), ends}), Int64, {2, 3}, {7, 9, 11, 0, 2, 4}},
      {index_select(m, 1, i[0]), Int32, {2, 2}, {3, 1, 6, 4}},
      {index_select(m, 0, tensor(1)), Int32, {1, 3}, {4, 5, 6}},
      {gather(m, 1, i), Int32, {2, 2}, {3, 1, 5, 5}},
      {gather(m, 0, ones({1, 2}, Int64)), Int32, {1, 2}, {4, 5}},
  });
}

TEST(Indexing, Scatters) {
  const Tensor m = input_of({1, 2, 3, 4, 5, 6}, {2, 3}, Int32);
  const Tensor i = input_of({2, 0, 1, 1}, {2, 2}, Int64);
  const Tensor source = input_of({-7, 8, 0, 2, -9, 0}, {2, 3}, Int32);
  expect_known({
      {scatter(m, 1, i, source), Int32, {2, 3}, {8, 2, -7, 4, -9, 6}},
      {scatter(m, 1, i, 0), Int32, {2, 3}, {0, 2, 0, 4, 0, 6}},
      {scatter_add(m, 1, i, source), Int32, {2, 3}, {9, 2, -4, 4, -2, 6}},
      {scatter_reduce(m, 1, i, source, ScatterReduce::Sum, false),
       Int32,
       {2, 3},
       {8, 2, -7, 4, -7, 6}},
      {scatter_reduce(m, 1, i, source, ScatterReduce::Prod), Int32, {2, 3}, {8, 2, -21, 4, -90, 6}},
      {scatter_reduce(m, 1, i, source, ScatterReduce::Mean), Int32, {2, 3}, {4, 2, -2, 4, -1, 6}},
      {scatter_reduce(m, 1, i, source, ScatterReduce::Max, false),
       Int32,
       {2, 3},
       {8, 2, -7, 4, 2, 6}},
      {scatter_reduce(m, 1, i, source, ScatterReduce::Min), Int32, {2, 3}, {1, 2, -7, 4, -9, 6}},
      {scatter_reduce(m * 1.0, 1, i, source, ScatterReduce::Mean, false),
       Float32,
       {2, 3},
       {8, 2, -7, 4, -3.5, 6}},
      {index_add(m, 0, i[1], source), Int32, {2, 3}, {1, 2, 3, -1, 4, 6}},
      {index_put(m, {Tensor(), -i[1]}, 0), Int32, {2, 3}, {1, 2, 0, 4, 5, 0}},
      {index_put(m, {i[1], i[1]}, tensor({10, 20}), true), Int32, {2, 3}, {1, 2, 3, 4, 35, 6}},
  });
}

TEST(Sorting, IsStableAndPutsNanLast) {
  const Tensor x = input_of({2, kNan, 0, -kInf, -0.0, 2}, {6});
  const Tensor m = input_of({3, -1, 2, 4}, {2, 2}, Int8);
  expect_known({
      {sort(x), Float32, {6}, {-kInf, 0, 0, 2, 2, kNan}},
      {argsort(x), Int64, {6}, {3, 2, 4, 0, 5, 1}},
      {argsort(x, 0, true), Int64, {6}, {1, 0, 5, 2, 4, 3}},
      {sort(m, 0, true), Int8, {2, 2}, {3, 4, 2, -1}},
      {argsort(tensor(3)), Int64, {}, {0}},
      {topk(x, 3).values, Float32, {3}, {kNan, 2, 2}},
      {topk(m, 1, 0, false).indices, Int64, {1, 2}, {1, 0}},
      {topk(m, 0).values, Int8, {2, 0}, {}},
  });
}

}  // namespace
}  // namespace frit::test
