#include "api/onnx/ops/products.h"

#include <algorithm>
#include <array>

#include "api/ops/primitive.h"
#include "frit/ops/activation.h"
#include "frit/ops/convolution.h"
#include "frit/ops/creation.h"
#include "frit/ops/elementwise.h"
#include "frit/ops/indexing.h"
#include "frit/ops/linalg.h"
#include "frit/ops/shape.h"

namespace frit::api::onnx {
namespace {

/// A sum of more products of 9-bit integers could overflow.
constexpr int64_t kMostIntegerTerms = 1 << 15;

int spatial_rank(const Tensor& x, const Tensor& weight) {
  if (x.ndim() < 3 || x.ndim() > 5 || weight.ndim() != x.ndim()) {
    fail("the input {} and the weight {} must both have one to three spatial axes", x.shape(),
         weight.shape());
  }
  return x.ndim() - 2;
}

Tensor convolve_plainly(const Call& c, const Tensor& x, const Tensor& weight,
                        const std::optional<Tensor>& bias) {
  const int rank = spatial_rank(x, weight);
  Shape strides;
  Shape padding;
  Shape dilations;
  std::vector<Edges> excess(2);
  for (const Slide& slide : slides_of(c, x, {weight.shape().begin() + 2, weight.shape().end()})) {
    strides.push_back(slide.stride);
    dilations.push_back(slide.dilation);
    padding.push_back(slide.before == slide.after ? slide.before : Dim(0));
    excess.push_back({slide.before - padding.back(), slide.after - padding.back()});
  }
  return std::array{conv1d, conv2d, conv3d}[rank - 1](pad(x, excess), weight, bias, strides,
                                                      padding, dilations, c.integer("group", 1));
}

Tensor along_channels(const Tensor& x, int rank) {
  return reshape(x, positions(x.numel(), rank - 2).shape());
}

Results convolve_transposed(Call& c) {
  const int rank = spatial_rank(c[0], c[1]);
  const Call::Integers strides = c.integers("strides", rank, 1);
  const Call::Integers dilations = c.integers("dilations", rank, 1);
  const Call::Integers extra = c.integers("output_padding", rank, 0);
  const Call::Integers pads = c.integers("pads", 2 * size_t(rank), 0);
  const auto wanted = c.attribute<Call::Integers>("output_shape", Call::Integers());
  const int mode = c.choice("auto_pad", {"NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER"});
  Shape padding;
  std::vector<Edges> edges(2);
  for (int axis = 0; axis < rank; ++axis) {
    const Dim extent = c[0].size(axis + 2);
    Edges cropped{pads[axis], pads[axis + rank]};
    if (std::ssize(wanted) >= rank || mode >= 2) {
      const Dim whole = (extent - 1) * strides[axis] + (c[1].size(axis + 2) - 1) * dilations[axis] +
                        1 + extra[axis];
      const Dim total =
          whole - (wanted.empty() ? extent * strides[axis] : Dim(wanted.end()[axis - rank]));
      cropped.before = max(mode == 2 ? total / 2 : total - total / 2, 0);
      cropped.after = total - cropped.before;
    }
    padding.push_back(max(min(cropped.before, cropped.after - extra[axis]), 0));
    edges.push_back(
        {padding.back() - cropped.before, padding.back() - cropped.after + extra[axis]});
  }
  const auto function = std::array{conv_transpose1d, conv_transpose2d, conv_transpose3d}[rank - 1];
  const Tensor y =
      pad(function(c[0], c[1], {}, strides, padding, 0, c.integer("group", 1), dilations), edges);
  return c.has(2) ? y + along_channels(c[2], y.ndim()) : y;
}

Results convolve_causally(Call& c) {
  const int64_t dilation = c.integer("dilation", 1);
  const Dim history = (c[1].size(2) - 1) * dilation;
  const Tensor all = c.has(3) ? concat({c[3], c[0]}, 2) : pad(c[0], {history, 0});
  const Tensor y = c[0].size(2) == 0 ? c[0]
                                     : conv1d(all, c[1], c.optional(2), 1, 0, dilation,
                                              c.guards.pin(c[0].size(1)));
  return {c.choice("activation", {"none", "silu", "swish"}) == 0 ? y : silu(y),
          narrow(all, 2, c[0].size(2), history)};
}

Results general_product(Call& c) {
  const auto scaled = [&](const Tensor& x, const char* name) {
    return c.number(name, 1) == 1 ? x : (x * c.number(name, 1)).to(x.dtype());
  };
  if (c[1].ndim() != 2) {
    fail("the second operand must be a matrix, and is {}", c[1].shape());
  }
  const Tensor y = scaled(multiply(c, c.tensor_value(0), c.tensor_value(1)), "alpha");
  return c.has(2) && c.number("beta", 1) != 0 ? y + scaled(c.guards.aligned({c[2], y})[0], "beta")
                                              : y;
}

constexpr auto kOps = std::to_array<Op>({
    {"MatMul",
     [](Call& c) -> Results { return multiply(c, c.tensor_value(0), c.tensor_value(1)); }},
    {"Gemm", general_product, "alpha beta transA transB"},
    {"Einsum", [](Call& c) -> Results { return einsum(c.text("equation"), c.tensors()); },
     "equation"},
    {"Conv",
     [](Call& c) -> Results {
       return convolve(c, c.tensor_value(0), c.tensor_value(1), c.optional(2));
     },
     kConvolutionAttributes},
    {"ConvTranspose", convolve_transposed,
     "auto_pad dilations group kernel_shape output_padding output_shape pads strides"},
    {"CausalConvWithState", convolve_causally, "activation dilation"},
});

}  // namespace

std::vector<Slide> slides_of(const Call& call, const Tensor& x, const Shape& kernel) {
  const size_t rank = kernel.size();
  const Call::Integers strides = call.integers("strides", rank, 1);
  const Call::Integers dilations = call.integers("dilations", rank, 1);
  const Call::Integers pads = call.integers("pads", 2 * rank, 0);
  const int mode = call.choice("auto_pad", {"NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER"});
  if (x.shape().size() != rank + 2) {
    fail("the input {} does not suit the kernel {}", x.shape(), kernel);
  }
  std::vector<Slide> slides;
  for (size_t axis = 0; axis < rank; ++axis) {
    Slide& slide = slides.emplace_back(
        Slide{kernel[axis], strides[axis], dilations[axis], pads[axis], pads[axis + rank]});
    if (const Dim& extent = x.shape()[axis + 2]; mode >= 2) {
      const Dim total =
          max((extent - 1) / slide.stride * slide.stride + slide.reach() + 1 - extent, 0);
      slide.before = mode == 2 ? total / 2 : total - total / 2;
      slide.after = total - slide.before;
    }
  }
  return slides;
}

Tensor convolve(const Call& call, const Value& x, const Value& weight,
                const std::optional<Tensor>& bias) {
  const auto& a = x.dequantized;
  const auto& b = weight.dequantized;
  const Tensor& w = weight.tensor;
  if (!a || !b || a->scale.numel() != 1 || w.ndim() < 3 ||
      !provably_at_most(w.numel(), w.size(0) * kMostIntegerTerms) ||
      (b->scale.numel() != 1 && b->scale.shape() != positions(w.size(0), w.ndim() - 1).shape())) {
    return convolve_plainly(call, x.tensor, w, bias);
  }
  const Tensor sums = convolve_plainly(call, a->levels, b->levels, {});
  const Tensor y =
      sums.to(DType::Float32) * along_channels(flatten(a->scale) * flatten(b->scale), sums.ndim());
  return (bias ? y + along_channels(*bias, y.ndim()) : y).to(w.dtype());
}

Tensor multiply(const Call& call, Value a, Value b) {
  const auto turn = [](Tensor& x) { x = x.ndim() < 2 ? x : transpose(x, -1, -2); };
  for (const auto& [x, name] : {std::pair(&a, "transA"), std::pair(&b, "transB")}) {
    if (call.flag(name)) {
      turn(x->tensor);
    }
    if (call.flag(name) && x->dequantized) {
      turn(x->dequantized->levels);
      turn(x->dequantized->scale);
    }
  }
  const auto product = [&](const Tensor& left, const Tensor& right) {
    const std::vector<Tensor> both = call.guards.aligned({left, right}, 2);
    return matmul(both[0], both[1]);
  };
  const auto is_separable = [](const Value& x, int summed) {
    return x.dequantized && x.tensor.ndim() >= 2 &&
           (x.dequantized->scale.ndim() == 0 || x.dequantized->scale.size(summed) == 1);
  };
  if (!is_separable(a, -1) || !is_separable(b, -2) ||
      !call.guards.at_most(a.tensor.size(-1), kMostIntegerTerms)) {
    return product(a.tensor, b.tensor);
  }
  const Tensor sums = product(a.dequantized->levels, b.dequantized->levels).to(DType::Float32);
  return (sums * (a.dequantized->scale * b.dequantized->scale)).to(a.tensor.dtype());
}

std::span<const Op> product_ops() { return kOps; }

}  // namespace frit::api::onnx
