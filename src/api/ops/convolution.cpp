#include "frit/ops/convolution.h"

#include <algorithm>
#include <array>

#include "api/ops/labelled.h"
#include "api/ops/layer.h"
#include "api/ops/sliding.h"
#include "frit/ops/elementwise.h"

namespace frit {
namespace {

using api::Labels;
using api::Slide;
using api::SpatialOp;
using MaybeTensor = std::optional<Tensor>;

constexpr int kMaxSpatialRank = 3;

/// Labels of axes. Each spatial axis has a position in the result, and a tap in the kernel.
enum AxisLabel : int { Sample, Group, In, Out, Position, Tap = Position + kMaxSpatialRank };

/// The operands of a convolution or a transposed one.
struct Convolution {
  SpatialOp op;
  const Tensor& x;
  const Tensor& weight;
  const MaybeTensor& bias;
  int64_t groups = 1;
};

/// Checks the weight's rank and groups, and returns its spatial sizes.
Shape kernel_of(const Convolution& call) {
  const Shape& shape = call.weight.shape();
  if (shape.rank() != call.op.rank + 2) {
    fail("{}: the weight must have two channel axes and {} spatial ones, not shape {}",
         call.op.name, call.op.rank, shape);
  }
  if (call.groups < 1 || shape[0] % call.groups != 0) {
    fail("{}: the first axis of the weight {} does not split into {} groups", call.op.name, shape,
         call.groups);
  }
  return {shape.begin() + 2, shape.end()};
}

void require_channels(const Convolution& call, const Dim& expected) {
  const Dim channels = call.x.size(call.op.channel_axis(call.x));
  if (channels != expected) {
    fail("{}: the input {} has {} channels, but the weight {} with groups = {} takes {}",
         call.op.name, call.x.shape(), channels, call.weight.shape(), call.groups, expected);
  }
}

/// Gives the groups an axis of their own, ahead of the channels within one.
api::Labelled split_groups(api::Labelled x, int label, int64_t groups) {
  if (groups > 1) {
    const int axis = x.axis_of(label);
    x.tensor = unflatten(x.tensor, axis, {groups, x.extent_of(label) / groups});
    x.labels.insert(x.labels.begin() + axis, Group);
  }
  return x;
}

/// Contracts the weight, whose first two axes have the given labels, with the windows of x.
Tensor correlate(const Convolution& call, Labels weight_labels, const std::vector<Slide>& slides) {
  const auto& [op, x, weight, bias, groups] = call;
  const DType dtype = api::product_type(op.name, std::array{x, weight, bias.value_or(x)});
  const int channel_axis = op.channel_axis(x);
  const auto image_labels = [&, rank = op.rank](std::initializer_list<int> channels) {
    Labels labels(channel_axis, Sample);
    labels.insert(labels.end(), channels);
    api::append_labels(labels, Position, rank);
    return labels;
  };
  Labels window_labels = image_labels({In});
  api::append_labels(window_labels, Tap, op.rank);
  api::append_labels(weight_labels, Tap, op.rank);
  const Labels result_labels = groups > 1 ? image_labels({Group, Out}) : image_labels({Out});

  const Tensor windows = api::windows_of(op, api::widen(x, dtype), slides, 0);
  const api::Labelled product = api::multiply(
      split_groups({api::widen(weight, dtype), weight_labels}, weight_labels[0], groups),
      split_groups({windows, window_labels}, In, groups), result_labels);
  Tensor y = api::arrange(product, result_labels);
  if (groups > 1) {
    y = flatten(y, channel_axis, channel_axis + 1);
  }
  if (bias) {
    y += api::along_axis(op.name, "bias", *bias, y, channel_axis);
  }
  return y.to(dtype);
}

Tensor convolve(const Convolution& call, const Spatial& stride, const Spatial& padding,
                const Spatial& dilation) {
  const Shape kernel = kernel_of(call);
  require_channels(call, call.weight.size(1) * call.groups);
  return correlate(call, {Out, In}, api::slides_of(call.op, kernel, stride, padding, dilation));
}

/// Spreads the input's elements a stride apart, and slides the mirrored kernel over them.
Tensor convolve_transposed(const Convolution& call, const Spatial& stride, const Spatial& padding,
                           const Spatial& output_padding, const Spatial& dilation) {
  const SpatialOp& op = call.op;
  std::vector<Slide> slides = api::slides_of(op, kernel_of(call), stride, padding, dilation);
  require_channels(call, call.weight.size(0));
  const Shape extra = op.each_axis("output padding", output_padding, 0);
  Tensor mirrored = call.weight;
  for (int axis = 0; axis < op.rank; ++axis) {
    Slide& slide = slides[axis];
    if (extra[axis] >= std::max(slide.stride, slide.dilation)) {
      fail("{}: the output padding {} must be less than the stride {} or the dilation {}", op.name,
           extra[axis], slide.stride, slide.dilation);
    }
    slide.before = slide.reach() - slide.before;
    slide.after = slide.before + extra[axis];
    slide.interior = std::exchange(slide.stride, 1) - 1;
    mirrored = flip(mirrored, axis + 2);
  }
  return correlate({op, call.x, mirrored, call.bias, call.groups}, {In, Out}, slides);
}

}  // namespace

Tensor conv1d(const Tensor& x, const Tensor& weight, const MaybeTensor& bias, const Spatial& stride,
              const Spatial& padding, const Spatial& dilation, int64_t groups) {
  return convolve({{"conv1d", 1}, x, weight, bias, groups}, stride, padding, dilation);
}

Tensor conv2d(const Tensor& x, const Tensor& weight, const MaybeTensor& bias, const Spatial& stride,
              const Spatial& padding, const Spatial& dilation, int64_t groups) {
  return convolve({{"conv2d", 2}, x, weight, bias, groups}, stride, padding, dilation);
}

Tensor conv3d(const Tensor& x, const Tensor& weight, const MaybeTensor& bias, const Spatial& stride,
              const Spatial& padding, const Spatial& dilation, int64_t groups) {
  return convolve({{"conv3d", 3}, x, weight, bias, groups}, stride, padding, dilation);
}

Tensor conv_transpose1d(const Tensor& x, const Tensor& weight, const MaybeTensor& bias,
                        const Spatial& stride, const Spatial& padding,
                        const Spatial& output_padding, int64_t groups, const Spatial& dilation) {
  return convolve_transposed({{"conv_transpose1d", 1}, x, weight, bias, groups}, stride, padding,
                             output_padding, dilation);
}

Tensor conv_transpose2d(const Tensor& x, const Tensor& weight, const MaybeTensor& bias,
                        const Spatial& stride, const Spatial& padding,
                        const Spatial& output_padding, int64_t groups, const Spatial& dilation) {
  return convolve_transposed({{"conv_transpose2d", 2}, x, weight, bias, groups}, stride, padding,
                             output_padding, dilation);
}

Tensor conv_transpose3d(const Tensor& x, const Tensor& weight, const MaybeTensor& bias,
                        const Spatial& stride, const Spatial& padding,
                        const Spatial& output_padding, int64_t groups, const Spatial& dilation) {
  return convolve_transposed({{"conv_transpose3d", 3}, x, weight, bias, groups}, stride, padding,
                             output_padding, dilation);
}

}  // namespace frit
