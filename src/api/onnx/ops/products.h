/// What products share with the poolings and with their quantized forms.
#pragma once

#include "api/nn/sliding.h"
#include "api/onnx/call.h"

namespace frit::api::onnx {

/// One for each spatial axis of x, with the padding that `pads` or `auto_pad` gives.
std::vector<Slide> slides_of(const Call& call, const Tensor& x, const Shape& kernel);

/// These multiply the levels of dequantized operands, if their scales can leave the sum.
Tensor convolve(const Call& call, const Value& x, const Value& weight,
                const std::optional<Tensor>& bias);
Tensor multiply(const Call& call, Value a, Value b);

inline constexpr const char* kConvolutionAttributes =
    "auto_pad dilations group kernel_shape pads strides";

}  // namespace frit::api::onnx
