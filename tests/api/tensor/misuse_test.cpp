/// Each mistake throws an error that names its cause, and leaves the runtime usable.

#include <cmath>

#include "frit/frit.h"
#include "support/support.h"

namespace frit::test {
namespace {

using enum DType;

constexpr int64_t kHuge = int64_t{1} << 40;

struct Misuse {
  void (*call)();
  const char* message;
};

Tensor matrix() { return tensor({{1.0f, 2.0f, 3.0f}, {4.0f, 5.0f, 6.0f}}); }
Tensor bytes() { return tensor({1, 2, 3}, Int8); }
Tensor mask() { return matrix() > 2; }

void expect_errors(std::initializer_list<Misuse> rows,
                   CallMatcher (*throws)(std::string) = ThrowsError) {
  for (const Misuse& row : rows) {
    EXPECT_THAT(std::function<void()>(row.call), throws(row.message));
    EXPECT_THAT(sum(matrix(), 1), HasValues({6, 15})) << "after " << row.message;
  }
}

TEST(Misuse, MismatchedShapes) {
  expect_errors({
      {[] { matrix() + ones({2}); }, "add: cannot broadcast [2, 3] with [2]"},
      {[] { matrix() && ones({2}); }, "logical_and: cannot broadcast"},
      {[] { where(mask(), 0, ones({4})); }, "where: cannot broadcast [2, 3] with [4]"},
      {[] { masked_fill(bytes(), mask(), 0); }, "masked_fill: the mask has shape [2, 3]"},
      {[] {
         Tensor x = ones({3});
         x += matrix();
       },
       "+=: the result has shape [2, 3]"},
      {[] { tensor({1, 2, 3}, {2, 2}); }, "tensor: shape [2, 2] takes 4 values, not 3"},
      {[] { tensor({{1, 2}, {3}}); }, "the rows differ"},
      {[] { from_blob(&kHuge, {1, 1}, {1}); }, "needs 2 strides"},
      {[] { tril(bytes()); }, "tril: needs at least two axes"},
      {[] { bitcast(bytes(), Int16); }, "bytes are a multiple of 2"},
      {[] { reshape(matrix(), {4}); }, "reshape: cannot turn [2, 3] into [4]"},
      {[] { reshape(matrix(), {4, -1}); }, "6 elements do not divide by 4"},
      {[] { reshape(matrix(), {-1, -1}); }, "only one size can be -1"},
      {[] { reshape(ones({0}), {0, -1}); }, "could be any size"},
      {[] { unflatten(matrix(), 1, {2, 2}); }, "unflatten: the sizes [2, 2] multiply to 4"},
      {[] { expand(matrix(), {4, 3}); }, "expand: cannot broadcast"},
      {[] { unfold(matrix(), 1, 4); }, "unfold: windows of size 4"},
      {[] { concat({}); }, "concat: needs at least one tensor"},
      {[] { concat({matrix(), ones({2, 2})}); }, "concat: cannot join [2, 3] and [2, 2]"},
      {[] { stack({matrix(), bytes()}); }, "stack: the shapes [2, 3] and [3] differ"},
      {[] { split(bytes(), {1, 1}); }, "must add up to axis 0 of [3]"},
      {[] { pad(bytes(), {1, 1, 1}); }, "pad: shape [3] takes up to 1 pairs"},
      {[] { pad(matrix(), {{1, 1}}); }, "one for each axis"},
      {[] { pad(bytes(), {-2, -2}); }, "crop more than there is"},
      {[] { pad(bytes(), {3, 0}, PadMode::Reflect); }, "by at most 2, not 3"},
      {[] { pad(ones({0}), {1, 0}, PadMode::Replicate); }, "only a constant can extend it"},
      {[] { slice(matrix(), {0, 0}, {1}); }, "must be equally many"},
      {[] { slice_update(matrix(), ones({2}), 0, 0); }, "slice_update: the value has shape [2]"},
      {[] { index(bytes(), {bytes(), bytes()}); }, "takes at most 1 indices"},
      {[] { index_put(matrix(), {tensor(0)}, ones({2})); }, "index_put: the value has shape [2]"},
      {[] { index_select(matrix(), 0, eye(2, Int64)); }, "the indices are a vector"},
      {[] { index_add(matrix(), 1, bytes(), bytes()); }, "the source must have shape [2, 3]"},
      {[] { gather(matrix(), 0, bytes()); }, "must have as many axes"},
      {[] { gather(matrix(), 1, eye(3, Int64)); }, "larger than the input [2, 3] on axis 0"},
      {[] { scatter(matrix(), 1, eye(2, Int64), ones({2, 1})); }, "scatter: the source [2, 1]"},
      {[] { topk(matrix(), 4); }, "topk: cannot take 4 elements"},
  });
}

TEST(Misuse, BadAxes) {
  expect_errors({
      {[] { sum(matrix(), 2); }, "sum: axis 2 is out of range for shape [2, 3]"},
      {[] { mean(matrix(), {1, -1}); }, "mean: axis 1 is repeated"},
      {[] { var(tensor(1.0), 1); }, "var: axis 1 is out of range"},
      {[] { max(ones({2, 0}), 1); }, "max: axis 1 of [2, 0] is empty"},
      {[] { argmin(ones({2, 0})); }, "argmin: axis 1 of [2, 0] is empty"},
      {[] { cumsum(matrix(), -3); }, "cumsum: axis -3 is out of range"},
      {[] { sort(matrix(), 2); }, "sort: axis 2"},
      {[] { flatten(matrix(), 1, 0); }, "comes after the last"},
      {[] { squeeze(matrix(), 2); }, "squeeze: axis 2"},
      {[] { unsqueeze(matrix(), 3); }, "use an axis from -3 to 2"},
      {[] { stack({matrix()}, -4); }, "stack: axis -4"},
      {[] { permute(matrix(), {0}); }, "needs 2 axes"},
      {[] { permute(matrix(), {0, 0}); }, "permute: axis 0 is repeated"},
      {[] { transpose(matrix(), 0, 2); }, "transpose: axis 2"},
      {[] { diagonal(matrix(), 0, 1, 1); }, "diagonal: axis 1 is repeated"},
      {[] { take(matrix(), bytes(), 2); }, "take: axis 2"},
      {[] { tensor(1)[0]; }, "has no axes"},
  });
}

TEST(Misuse, BadIndicesAtTheCall) {
  expect_errors(
      {
          {[] { matrix()[2]; }, "index 2 is out of range for axis 0 of [2, 3]"},
          {[] { select(matrix(), 1, -4); }, "select: index -4 is out of range"},
          {[] { narrow(matrix(), 1, 2, 2); }, "narrow: 2 positions from 2"},
          {[] { narrow(matrix(), 1, 1, INT64_MAX); }, "out of range"},
          {[] { narrow(matrix(), 1, tensor(0), 4); }, "out of range"},
          {[] { slice_update(matrix(), bytes(), 1, 1); }, "slice_update: 3 positions from 1"},
          {[] { slice_update(matrix(), bytes(), 1, 1, -1); }, "in steps of -1"},
          {[] { take(ones({0}), bytes()); }, "out of range"},
      },
      ThrowsIndexError);
}

TEST(Misuse, BadIndicesOnEvaluation) {
  expect_errors(
      {
          {[] { eval(take(matrix(), bytes(), 1)); }, "index 3"},
          {[] { eval(take(matrix(), tensor(-7))); }, "index -7"},
          {[] { eval(take(ones({1}), tensor(1))); }, "index 1"},
          {[] { eval(index_select(matrix(), 0, tensor(-1))); }, "index -1"},
          {[] { eval(gather(bytes(), 0, tensor({kHuge}))); }, "index 1099511627776"},
          {[] { eval(scatter(bytes(), 0, bytes(), 0)); }, "index 3"},
          {[] { eval(index_put(bytes(), {tensor(-kHuge)}, 0, true)); }, "index -1099511627776"},
          {[] { eval(one_hot(bytes(), 3)); }, "index 3"},
          {[] { eval(narrow(matrix(), 1, tensor(2), 2)); }, "out of range"},
          {[] { eval(slice_update(matrix(), bytes(), 0, tensor(2))); }, "out of range"},
      },
      ThrowsIndexError);
}

TEST(Misuse, SizesThatOverflow) {
  expect_errors({
      {[] { zeros({kHuge, kHuge}); }, "zeros: the size of a float32 tensor"},
      {[] { zeros({2, -1}); }, "zeros: the shape [2, -1] has a negative size"},
      {[] { tensor({1}, {kHuge, kHuge}); }, "overflows"},
      {[] { from_blob(&kHuge, {kHuge}, {kHuge}); }, "overflows"},
      {[] { arange(INT64_MAX); }, "overflows"},
      {[] { arange(0, 1, 1e-300); }, "overflows"},
      {[] { eye(kHuge); }, "overflows"},
      {[] { ones({kHuge, 1}) + ones({kHuge}); }, "overflows"},
      {[] { reshape(matrix(), {kHuge, kHuge, -1}); }, "overflows"},
      {[] { tile(matrix(), {kHuge, kHuge}); }, "tile: the size"},
      {[] { pad(matrix(), {INT64_MAX, 1}); }, "overflow"},
      {[] { ones(std::vector<int64_t>(25, 1)); }, "at most 24 axes"},
  });
}

TEST(Misuse, WrongDTypesAndValues) {
  expect_errors({
      {[] { exp(Tensor()); }, "the tensor is undefined"},
      {[] { -mask(); }, "neg: is not defined for bool"},
      {[] { matrix() & 1; }, "bitwise_and: is not defined for float32"},
      {[] { pow(bytes(), -1); }, "cannot raise int8 to the negative power -1"},
      {[] { where(matrix(), 1, 0); }, "where: the condition is bool, not float32"},
      {[] {
         Tensor x = bytes();
         x /= 2;
       },
       "/=: the result is float32, and the target int8"},
      {[] { full({1}, 300, Int8); }, "full: the value 300 does not fit int8"},
      {[] { full({1}, NAN, Int64); }, "does not fit int64"},
      {[] { clamp(bytes(), 0, 128); }, "clamp: the value 128 does not fit int8"},
      {[] { clamp(bytes(), {}); }, "needs a low bound"},
      {[] { bitcast(bytes(), Bool); }, "use to(DType::Bool)"},
      {[] { isclose(matrix(), 0, -1); }, "cannot be negative"},
      {[] { from_blob(nullptr, {1}, Float32); }, "null pointer"},
      {[] { arange(0, 1, 0); }, "the step not zero"},
      {[] { arange(0, 5, -1); }, "the step has the wrong sign"},
      {[] { slice(bytes(), 0, 0, 1, 0); }, "slice: the step cannot be zero"},
      {[] { narrow(bytes(), 0, 0, -1); }, "the length cannot be negative"},
      {[] { narrow(bytes(), 0, tensor(0.5), 1); }, "the start is a 0-d integer tensor"},
      {[] { split(bytes(), 0); }, "must be positive"},
      {[] { chunk(bytes(), 0); }, "must be positive"},
      {[] { chunk(zeros({0}), kHuge); }, "more than the limit of 16777216"},
      {[] { unbind(zeros({kHuge})); }, "more than the limit of 16777216"},
      {[] { repeat_interleave(bytes(), -1); }, "the count cannot be negative"},
      {[] { take(bytes(), matrix()); }, "take: indices are integers, not float32"},
      {[] { index(matrix(), {mask()}); }, "for a mask, use where"},
  });
}

}  // namespace
}  // namespace frit::test
