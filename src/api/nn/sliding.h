/// Windows that slide over the last axes of a tensor: what convolution and pooling share.
#pragma once

#include <string_view>
#include <vector>

#include "frit/ops/spatial.h"
#include "frit/tensor.h"

namespace frit::api {

/// A call of a convolution or a pooling.
struct SpatialOp {
  std::string_view name;
  /// How many spatial axes it has.
  int rank = 0;

  /// The axis of the channels, which the spatial axes follow. Throws if x has the wrong rank.
  int channel_axis(const Tensor& x) const;
  /// x, provided that none of its spatial axes is empty.
  Tensor with_elements(Tensor x) const;
  /// A setting's value for each spatial axis. Throws if one is below `least`.
  Shape each_axis(std::string_view role, const Spatial& setting, int least) const;
};

/// How windows move along one axis.
struct Slide {
  Dim size;
  int64_t stride = 1;
  int64_t dilation = 1;
  /// Fill at the ends of the axis, and between its elements. A negative end crops.
  Dim before = 0;
  Dim after = 0;
  int64_t interior = 0;

  /// The distance from a window's first element to its last.
  Dim reach() const { return (size - 1) * dilation; }
  /// The most windows that span one element.
  Dim overlaps() const { return reach() / stride + 1; }
};

/// Checks the usual settings, and gives their Slide for each spatial axis.
std::vector<Slide> slides_of(const SpatialOp& op, const Spatial& kernel, const Spatial& stride,
                             const Spatial& padding, const Spatial& dilation);

/// A view of x, [..., spatial...], as [..., window..., position in the window...].
Tensor windows_of(const SpatialOp& op, const Tensor& x, const std::vector<Slide>& slides,
                  const Scalar& fill);

/// The transpose of `windows_of`: lays windows where they belong, and adds what overlaps. The fill
/// at the ends is cropped, and there is none between elements.
Tensor overlap_add(Tensor windows, const std::vector<Slide>& slides);

}  // namespace frit::api
