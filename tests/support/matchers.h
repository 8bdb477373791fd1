/// Matchers for EXPECT_THAT.
#pragma once

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <functional>
#include <string>
#include <vector>

#include "frit/tensor.h"

namespace frit::test {

using TensorMatcher = testing::Matcher<const Tensor&>;
using TensorsMatcher = testing::Matcher<const std::vector<Tensor>&>;
using CallMatcher = testing::Matcher<const std::function<void()>&>;

/// Computes the tensor's pending graph with the reference evaluator, then evaluates the tensor and
/// compares. Integers and exactly rounded float ops must agree to the bit, though any NaN equals
/// any other. Sums and elementary functions get the error that reference.h allows them.
///
/// It checks the compiler, and takes the graph on trust. What is evaluated already counts as an
/// input, so use it before anything reads the tensor, and see `pending` for views.
TensorMatcher MatchesReference();
/// The same for tensors that are evaluated together.
TensorsMatcher AllMatchReference();

/// The elements in row-major order, each within `tolerance` * max(1, |expected|) of the expected
/// value as the tensor's dtype holds it. NaN equals NaN, and the two zeros are equal.
TensorMatcher HasValues(std::vector<double> expected, double tolerance = 0);
/// The same against the elements of another tensor, whose shape and dtype must be equal too.
TensorMatcher IsCloseTo(const Tensor& expected, double tolerance);
/// Equal in shape, dtype and every bit, but for the bits of a NaN.
TensorMatcher IsIdenticalTo(const Tensor& expected);

TensorMatcher HasShape(const Shape& shape);
TensorMatcher HasDType(DType dtype);

/// For a callable: it throws a frit::Error, not an InternalError, whose message contains `text`.
///
///   EXPECT_THAT([&] { matmul(a, b); }, ThrowsError("inner sizes differ"));
CallMatcher ThrowsError(std::string text);
CallMatcher ThrowsIndexError(std::string text = "");

/// The elements of a tensor of any dtype, in row-major order.
std::vector<double> values_of(const Tensor& tensor);

}  // namespace frit::test
