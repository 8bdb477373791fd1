/// Images read between their pixels, as PyTorch defines it.
#pragma once

#include <string_view>
#include <vector>

#include "frit/ops/spatial.h"
#include "frit/tensor.h"

#pragma GCC visibility push(default)
namespace frit {

/// Resizes the spatial axes of [N, C, spatial...] to `size`, or by `scale_factor`, which also has
/// one number or one for each axis: `interpolate(x, {}, {2}, "bilinear")`. Given both, the factor
/// only spaces the samples, and a factor of 0 leaves that to the size.
///
/// The mode is "nearest", "nearest-exact", "linear", "bilinear", "trilinear", "bicubic" or "area".
/// With `align_corners` the centres of the corner pixels coincide, and not their outer edges.
/// `antialias` widens a linear or cubic filter on an axis that shrinks, as Pillow does.
Tensor interpolate(const Tensor& x, const Spatial& size,
                   const std::vector<double>& scale_factor = {}, std::string_view mode = "nearest",
                   bool align_corners = false, bool antialias = false);

/// Samples [N, C, H, W] at the points of `grid`, [N, Rows, Columns, 2], and gives
/// [N, C, Rows, Columns]. A point is (x, y), and the image spans -1 to 1. The mode is "bilinear",
/// "nearest" or "bicubic". Beyond the image lie "zeros", its "border" or its "reflection".
Tensor grid_sample(const Tensor& x, const Tensor& grid, std::string_view mode = "bilinear",
                   std::string_view padding_mode = "zeros", bool align_corners = false);

}  // namespace frit
#pragma GCC visibility pop
