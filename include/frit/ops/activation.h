/// Activation functions. All but `relu` turn integers into float32. 16-bit floats are computed in
/// float32 and rounded once.
#pragma once

#include <string_view>

#include "frit/tensor.h"

#pragma GCC visibility push(default)
namespace frit {

/// max(x, 0)
Tensor relu(const Tensor& x);
/// x where it is positive, and otherwise `negative_slope` * x.
Tensor leaky_relu(const Tensor& x, double negative_slope = 0.01);
/// x times the normal distribution function of x. `approximate` is "none" or "tanh".
Tensor gelu(const Tensor& x, std::string_view approximate = "none");
/// 1 / (1 + exp(-x))
Tensor sigmoid(const Tensor& x);
/// x * sigmoid(x)
Tensor silu(const Tensor& x);
/// log(1 + exp(beta * x)) / beta, or x itself where beta * x is above `threshold`.
Tensor softplus(const Tensor& x, double beta = 1, double threshold = 20);
/// `scale` times: x where it is positive, and otherwise alpha * (exp(x * input_scale) - 1).
Tensor elu(const Tensor& x, double alpha = 1, double scale = 1, double input_scale = 1);
/// clamp(x + 3, 0, 6) / 6
Tensor hardsigmoid(const Tensor& x);
/// x * hardsigmoid(x)
Tensor hardswish(const Tensor& x);

/// exp(x) divided by its sum along `axis`, computed so that large values do not overflow.
Tensor softmax(const Tensor& x, int axis = -1);
Tensor log_softmax(const Tensor& x, int axis = -1);
/// The same as `softmax`, but a row that is all -inf gives zeros and not NaN.
Tensor safe_softmax(const Tensor& x, int axis = -1);

}  // namespace frit
#pragma GCC visibility pop
