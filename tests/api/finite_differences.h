/// Checks gradients against central differences, in float64.
#pragma once

#include <gtest/gtest.h>

#include <functional>
#include <vector>

#include "frit/tensor.h"

namespace frit::test {

using Tensors = std::vector<Tensor>;
using Function = std::function<Tensor(const Tensors&)>;

/// Compares the gradient in each element of the inputs, for a random cotangent. A function whose
/// result is narrower than float64 must be linear, since it is given a step of 1.
testing::AssertionResult has_right_gradient(const Function& function, const Tensors& inputs);

/// The gradients of all inputs in one vector. The cotangent depends on the result, so that this
/// has a gradient even if `function` is linear.
Function derivative_of(const Function& function);

}  // namespace frit::test
