#include "frit/ops/convolution.h"

#include <algorithm>
#include <array>

#include "api/nn/layer.h"
#include "api/nn/sliding.h"
#include "api/ops/labelled.h"
#include "api/transforms/gradient.h"
#include "frit/ops/elementwise.h"

namespace frit {
namespace {

using api::Labels;
using api::Slide;
using api::SpatialOp;
using MaybeTensor = std::optional<Tensor>;

constexpr int kMaxSpatialRank = 3;
/// Patches that overlap so often take as many times the memory of their sum. It admits a 7x7 kernel
/// at stride 2.
constexpr int kMostOverlaps = 16;
constexpr double kMostPadded = 1.125;

/// Labels of axes. Each spatial axis has a position in the result, and a tap in the kernel.
enum AxisLabel : int { Sample, Group, In, Out, Position, Tap = Position + kMaxSpatialRank };

/// The operands of a convolution or a transposed one.
struct Convolution {
  SpatialOp op;
  Tensor x;
  Tensor weight;
  MaybeTensor bias;
  int64_t groups = 1;

  Convolution on(const Tensor& input) const { return {op, input, weight, bias, groups}; }
};

/// Checks the weight's rank and groups, and returns its spatial sizes.
Shape kernel_of(const Convolution& call) {
  const Shape& shape = call.weight.shape();
  if (shape.rank() != call.op.rank + 2) {
    fail("{}: the weight must have two channel axes and {} spatial ones, not shape {}",
         call.op.name, call.op.rank, shape);
  }
  if (call.groups < 1 || !graph::may_equal(shape[0] % call.groups, 0)) {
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

/// The labels of an input or a result, with the given ones for its channels.
Labels image_labels(const Convolution& call, std::initializer_list<int> channels) {
  Labels labels(call.op.channel_axis(call.x), Sample);
  labels.insert(labels.end(), channels);
  api::append_labels(labels, Position, call.op.rank);
  return labels;
}

DType product_type(const Convolution& call) {
  return api::product_type(call.op.name,
                           std::array{call.x, call.weight, call.bias.value_or(call.x)});
}

/// Contracts the weight, whose first two axes have the given labels, with a view of x. The result
/// has the axes of an image, and then those of `extra`.
Tensor apply_weight(const Convolution& call, Labels weight_labels, const api::Labelled& x,
                    const Labels& extra = {}) {
  api::append_labels(weight_labels, Tap, call.op.rank);
  Labels labels = call.groups > 1 ? image_labels(call, {Group, Out}) : image_labels(call, {Out});
  labels.insert(labels.end(), extra.begin(), extra.end());
  const api::Labelled weight{api::widen(call.weight, product_type(call)), weight_labels};
  const Tensor y = api::arrange(api::multiply(split_groups(weight, weight_labels[0], call.groups),
                                              split_groups(x, In, call.groups), labels),
                                labels);
  const int channel_axis = call.op.channel_axis(call.x);
  return call.groups > 1 ? flatten(y, channel_axis, channel_axis + 1) : y;
}

Tensor with_bias(const Convolution& call, Tensor y) {
  if (call.bias) {
    y += api::along_axis(call.op.name, "bias", *call.bias, y, call.op.channel_axis(call.x));
  }
  return y.to(product_type(call));
}

/// The windows of x, in the dtype in which they are multiplied.
api::Labelled windows_of(const Convolution& call, const std::vector<Slide>& slides) {
  Labels labels = image_labels(call, {In});
  api::append_labels(labels, Tap, call.op.rank);
  return {api::windows_of(call.op, api::widen(call.x, product_type(call)), slides, 0), labels};
}

/// The gradient of the weight, for the cotangent g of `correlate(call, slides)`.
Tensor weight_gradient(const Convolution& call, const std::vector<Slide>& slides, const Tensor& g) {
  Labels labels = call.groups > 1 ? Labels{Group, Out, In} : Labels{Out, In};
  api::append_labels(labels, Tap, call.op.rank);
  const api::Labelled result{api::widen(g, product_type(call)), image_labels(call, {Out})};
  const api::Labelled gradient =
      api::multiply(split_groups(result, Out, call.groups),
                    split_groups(windows_of(call, slides), In, call.groups), labels);
  return reshape(api::arrange(gradient, labels), call.weight.shape());
}

// These two leave out the bias, and each is the other's gradient. Left to their primitives, their
// gradients would always go through patches, or multiply zeros.

Tensor correlate_transposed(const Convolution& call, const std::vector<Slide>& slides);

Tensor correlate(const Convolution& call, const std::vector<Slide>& slides) {
  const auto backward = [=](const Tensor& g, const Tensor& /*y*/) {
    std::vector<Slide> back = slides;
    int axis = -call.op.rank;
    for (Slide& slide : back) {  // some of the far end may lie beyond the last window
      slide.after =
          (g.size(axis) - 1) * slide.stride + slide.reach() + 1 - slide.before - call.x.size(axis);
      ++axis;
    }
    return std::vector{correlate_transposed(call.on(g), back), weight_gradient(call, back, g)};
  };
  return api::with_gradients(apply_weight(call, {Out, In}, windows_of(call, slides)),
                             {call.x, call.weight}, backward);
}

Tensor convolve(const Convolution& call, const Spatial& stride, const Spatial& padding,
                const Spatial& dilation) {
  const Shape kernel = kernel_of(call);
  require_channels(call, call.weight.size(1) * call.groups);
  return with_bias(call,
                   correlate(call, api::slides_of(call.op, kernel, stride, padding, dilation)));
}

/// Spreads the input's elements a stride apart, and slides the mirrored kernel over them.
Tensor correlate_spread(Convolution call, std::vector<Slide> slides) {
  int axis = 2;
  for (Slide& slide : slides) {
    slide.before = slide.reach() - slide.before;
    slide.after = slide.reach() - slide.after;
    slide.interior = std::exchange(slide.stride, 1) - 1;
    call.weight = flip(call.weight, axis++);
  }
  return apply_weight(call, {In, Out}, windows_of(call, slides));
}

/// Multiplies each element of the input by the whole kernel, and adds these patches up.
Tensor add_patches(const Convolution& call, const std::vector<Slide>& slides) {
  Labels taps;
  api::append_labels(taps, Tap, call.op.rank);
  const api::Labelled x{api::widen(call.x, product_type(call)), image_labels(call, {In})};
  return api::overlap_add(apply_weight(call, {In, Out}, x, taps), slides);
}

/// The results that lie a stride apart, a phase, come from a plain convolution by every stride-th
/// tap. All phases are channels of one such convolution, which are then woven together.
Tensor correlate_phases(Convolution call, const std::vector<Slide>& slides) {
  const int rank = call.op.rank;
  std::vector<Slide> plain;
  Shape phases;
  std::vector<int> order = graph::first_axes(2 + 2 * rank);
  for (int axis = 0; const Slide& slide : slides) {
    plain.push_back({.size = slide.size / slide.stride});
    phases.push_back(slide.stride);
    call.weight = unflatten(call.weight, 2 + 2 * axis, {plain.back().size, slide.stride});
    order[2 + axis] = 3 + 2 * axis;
    order[2 + rank + axis] = 2 + 2 * axis;
    ++axis;
  }
  call.weight = flatten(permute(call.weight, order), 1, 1 + rank);
  Tensor y = correlate_spread(call, plain);
  const int channel_axis = call.op.channel_axis(y);
  phases.insert(phases.begin(), y.size(channel_axis) / phases.numel());
  y = unflatten(y, channel_axis, phases);
  std::vector<graph::Padding> crop(channel_axis + 1);
  const int woven = channel_axis + rank;
  for (const Slide& slide : slides) {
    y = flatten(moveaxis(y, channel_axis + 1, woven + 1), woven, woven + 1);
    crop.push_back({-slide.before, -slide.after});
  }
  return api::wrap(graph::pad(api::node_of(y), crop, api::node_as(0, y.dtype())));
}

Tensor correlate_transposed(const Convolution& call, const std::vector<Slide>& slides) {
  bool is_strided = false;
  bool has_even_phases = true;
  Dim overlaps = 1;
  double padded = 1;
  for (int axis = -call.op.rank; const Slide& slide : slides) {
    is_strided |= slide.stride > 1;
    has_even_phases &=
        slide.dilation == 1 && slide.size.is_constant() && slide.size % slide.stride == 0;
    overlaps *= slide.overlaps();
    padded *= 1 + static_cast<double>(graph::size_hint(slide.overlaps()) - 1) /
                      static_cast<double>(graph::size_hint(call.x.size(axis++)));
  }
  // A spread input is mostly zeros, and multiplying those is waste. So is much padding.
  const bool has_patches = is_strided && overlaps.is_constant() && overlaps <= kMostOverlaps;
  const bool are_patches_slower =
      overlaps.is_constant() && overlaps > 1 && padded <= kMostPadded && call.groups == 1;
  const bool has_phases = is_strided && has_even_phases && (!has_patches || are_patches_slower);
  const Tensor y = has_phases    ? correlate_phases(call, slides)
                   : has_patches ? add_patches(call, slides)
                                 : correlate_spread(call, slides);
  return api::with_gradients(y, {call.x, call.weight}, [=](const Tensor& g, const Tensor& /*y*/) {
    return std::vector{correlate(call.on(g), slides), weight_gradient(call.on(g), slides, call.x)};
  });
}

Tensor convolve_transposed(const Convolution& call, const Spatial& stride, const Spatial& padding,
                           const Spatial& output_padding, const Spatial& dilation) {
  const SpatialOp& op = call.op;
  std::vector<Slide> slides = api::slides_of(op, kernel_of(call), stride, padding, dilation);
  require_channels(call, call.weight.size(0));
  const Shape extra = op.each_axis("output padding", output_padding, 0);
  Tensor x = op.with_elements(call.x);
  for (int axis = 0; axis < op.rank; ++axis) {
    Slide& slide = slides[axis];
    if (provably_at_most(std::max(slide.stride, slide.dilation), extra[axis])) {
      fail("{}: the output padding {} must be less than the stride {} or the dilation {}", op.name,
           extra[axis], slide.stride, slide.dilation);
    }
    slide.after -= extra[axis];
    const Dim covered = (call.x.size(axis - op.rank) - 1) * slide.stride + slide.reach() + 1;
    x = api::provided_at_most(
        x, slide.before + slide.after + 1, covered,
        "{}: the result would be empty: the padding {} crops all {} elements of spatial axis {}",
        op.name, slide.before, covered + extra[axis], axis);
  }
  return with_bias(call, correlate_transposed(call.on(x), slides));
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
