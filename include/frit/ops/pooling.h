/// Pooling, as PyTorch defines it. x is [N, C, spatial...], or [C, spatial...] for one sample. The
/// stride defaults to the kernel, and padding is at most half of the kernel. With `ceil_mode` a
/// last window may hang over the far end.
#pragma once

#include <optional>

#include "frit/ops/sort.h"
#include "frit/ops/spatial.h"
#include "frit/tensor.h"

#pragma GCC visibility push(default)
namespace frit {

/// The largest element of each window, or NaN if it holds one.
Tensor max_pool1d(const Tensor& x, const Spatial& kernel, const Spatial& stride = {},
                  const Spatial& padding = 0, const Spatial& dilation = 1, bool ceil_mode = false);
Tensor max_pool2d(const Tensor& x, const Spatial& kernel, const Spatial& stride = {},
                  const Spatial& padding = 0, const Spatial& dilation = 1, bool ceil_mode = false);
Tensor max_pool3d(const Tensor& x, const Spatial& kernel, const Spatial& stride = {},
                  const Spatial& padding = 0, const Spatial& dilation = 1, bool ceil_mode = false);

/// These also give each maximum's row-major position among the spatial axes: that of the last NaN,
/// or else of the first maximum. That element takes all of the gradient.
WithIndices max_pool1d_with_indices(const Tensor& x, const Spatial& kernel,
                                    const Spatial& stride = {}, const Spatial& padding = 0,
                                    const Spatial& dilation = 1, bool ceil_mode = false);
WithIndices max_pool2d_with_indices(const Tensor& x, const Spatial& kernel,
                                    const Spatial& stride = {}, const Spatial& padding = 0,
                                    const Spatial& dilation = 1, bool ceil_mode = false);
WithIndices max_pool3d_with_indices(const Tensor& x, const Spatial& kernel,
                                    const Spatial& stride = {}, const Spatial& padding = 0,
                                    const Spatial& dilation = 1, bool ceil_mode = false);

/// The mean of each window. With `count_include_pad` the zeros of the padding count as elements.
/// x is floating, or int64, whose means are truncated.
Tensor avg_pool1d(const Tensor& x, const Spatial& kernel, const Spatial& stride = {},
                  const Spatial& padding = 0, bool ceil_mode = false, bool count_include_pad = true,
                  const std::optional<Dim>& divisor_override = {});
Tensor avg_pool2d(const Tensor& x, const Spatial& kernel, const Spatial& stride = {},
                  const Spatial& padding = 0, bool ceil_mode = false, bool count_include_pad = true,
                  const std::optional<Dim>& divisor_override = {});
Tensor avg_pool3d(const Tensor& x, const Spatial& kernel, const Spatial& stride = {},
                  const Spatial& padding = 0, bool ceil_mode = false, bool count_include_pad = true,
                  const std::optional<Dim>& divisor_override = {});

/// Means over windows that cover x evenly, so that the spatial axes come to have `output_size`.
Tensor adaptive_avg_pool1d(const Tensor& x, const Spatial& output_size);
Tensor adaptive_avg_pool2d(const Tensor& x, const Spatial& output_size);
Tensor adaptive_avg_pool3d(const Tensor& x, const Spatial& output_size);

/// The maxima of the same windows, and their positions.
WithIndices adaptive_max_pool1d(const Tensor& x, const Spatial& output_size);
WithIndices adaptive_max_pool2d(const Tensor& x, const Spatial& output_size);
WithIndices adaptive_max_pool3d(const Tensor& x, const Spatial& output_size);

}  // namespace frit
#pragma GCC visibility pop
