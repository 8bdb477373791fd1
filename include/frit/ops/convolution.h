/// Convolutions, as PyTorch defines them. x is [N, C, spatial...], or [C, spatial...] for one
/// sample, and `bias` is [Out]. Padding adds zeros to both ends of an axis.
#pragma once

#include <cstdint>
#include <optional>

#include "frit/ops/spatial.h"
#include "frit/tensor.h"

#pragma GCC visibility push(default)
namespace frit {

/// `weight` is [Out, C / groups, kernel...].
Tensor conv1d(const Tensor& x, const Tensor& weight, const std::optional<Tensor>& bias = {},
              const Spatial& stride = 1, const Spatial& padding = 0, const Spatial& dilation = 1,
              int64_t groups = 1);
Tensor conv2d(const Tensor& x, const Tensor& weight, const std::optional<Tensor>& bias = {},
              const Spatial& stride = 1, const Spatial& padding = 0, const Spatial& dilation = 1,
              int64_t groups = 1);
Tensor conv3d(const Tensor& x, const Tensor& weight, const std::optional<Tensor>& bias = {},
              const Spatial& stride = 1, const Spatial& padding = 0, const Spatial& dilation = 1,
              int64_t groups = 1);

/// The gradient of a convolution with respect to its input. `weight` is [C, Out / groups,
/// kernel...]. `padding` crops both ends of the result, and `output_padding` extends its far end.
Tensor conv_transpose1d(const Tensor& x, const Tensor& weight,
                        const std::optional<Tensor>& bias = {}, const Spatial& stride = 1,
                        const Spatial& padding = 0, const Spatial& output_padding = 0,
                        int64_t groups = 1, const Spatial& dilation = 1);
Tensor conv_transpose2d(const Tensor& x, const Tensor& weight,
                        const std::optional<Tensor>& bias = {}, const Spatial& stride = 1,
                        const Spatial& padding = 0, const Spatial& output_padding = 0,
                        int64_t groups = 1, const Spatial& dilation = 1);
Tensor conv_transpose3d(const Tensor& x, const Tensor& weight,
                        const std::optional<Tensor>& bias = {}, const Spatial& stride = 1,
                        const Spatial& padding = 0, const Spatial& output_padding = 0,
                        int64_t groups = 1, const Spatial& dilation = 1);

}  // namespace frit
#pragma GCC visibility pop
