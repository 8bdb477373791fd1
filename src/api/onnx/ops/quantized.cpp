/// Quantized tensors. A QLinear op is the plain one between dequantizing and quantizing.

#include <algorithm>
#include <array>
#include "api/onnx/ops/products.h"
#include "api/ops/primitive.h"
#include "frit/ops/creation.h"
#include "frit/ops/elementwise.h"
#include "frit/ops/indexing.h"
#include "frit/ops/linalg.h"
#include "frit/ops/reduction.h"
#include "frit/ops/shape.h"

namespace frit::api::onnx {
namespace {

/// The fields of so many bits in each byte, lowest first, along the last axis.
Tensor fields_of(const Tensor& bytes, int64_t bits) {
  const Tensor shifts = (arange(8 / bits) * bits).to(DType::UInt8);
  return flatten((unsqueeze(bitcast(bytes, DType::UInt8), -1) >> shifts) & ((1 << bits) - 1), -2)
      .to(DType::Int32);
}

Tensor levels_of(const Value& x) {
  if (!x.unpacked_shape) {
    return x.tensor.to(DType::Int32);
  }
  const Tensor fields = fields_of(x.tensor, 4);
  const Tensor levels = x.tensor.dtype() == DType::Int8 ? (fields ^ 8) - 8 : fields;
  return reshape(narrow(levels, 0, 0, x.unpacked_shape->numel()), *x.unpacked_shape);
}

/// Scales or zero points, to broadcast over x: one for all, for each position of an axis, or for
/// each block.
Tensor spread(const Call& c, const Tensor& each, const Tensor& x, int64_t axis, int64_t block = 0) {
  if (c.guards.equal(each.numel(), 1)) {
    return reshape(each, {});
  }
  const int along = axis_among(axis, x.ndim());
  if (block > 0) {
    return narrow(repeat_interleave(each, block, along), along, 0, x.size(along));
  }
  Shape shape(std::vector<Dim>(x.ndim(), 1));
  shape[along] = each.numel();
  return each.ndim() == 1 ? reshape(each, shape) : each;
}

/// Input n less the zero point in input `zero`, unless that is a constant of zeros.
Tensor centred(const Call& c, size_t n, size_t zero, int64_t axis, int64_t block = 0) {
  const Tensor levels = levels_of(c.tensor_value(n));
  const auto is_zero = [](const Value& point) {
    const bool has_bytes = !peek(point.tensor).is_traced() && size_of(point.tensor.dtype()) == 1 &&
                           point.tensor.is_evaluated();
    std::vector<std::byte> bytes(has_bytes ? point.tensor.numel().value() : 0);
    if (has_bytes) {
      copy_out(point.tensor, bytes.data());
    }
    return point.number == 0 ||
           (has_bytes && std::ranges::count(bytes, std::byte{0}) == std::ssize(bytes));
  };
  return !c.has(zero) || is_zero(c.tensor_value(zero))
             ? levels
             : levels - spread(c, levels_of(c.inputs[zero]), levels, axis, block);
}

/// Input n, by the scale and the zero point that follow it.
Value dequantized(const Call& c, size_t n, int64_t axis = 1, int64_t block = 0,
                  std::optional<DType> dtype = {}) {
  const Tensor levels = centred(c, n, n + 2, axis, block);
  const Tensor scale = spread(c, c[n + 1], levels, axis, block).to(DType::Float32);
  Value value = (levels.to(DType::Float32) * scale).to(dtype.value_or(c[n + 1].dtype()));
  if (size_of(c[n].dtype()) == 1) {
    value.dequantized = {levels, scale};
  }
  return value;
}

Tensor saturated(const Tensor& levels, DType dtype) {
  if (dtype != DType::UInt8 && dtype != DType::Int8 && dtype != DType::Int16) {
    fail("quantizing to {} is not supported", dtype);
  }
  const int64_t count = int64_t{1} << (8 * size_of(dtype));
  const int64_t lowest = dtype == DType::UInt8 ? 0 : -count / 2;
  return clamp(levels, lowest, lowest + count - 1).to(dtype);
}

/// By the scale in input n, and the zero point after it.
Tensor quantized(const Call& c, const Tensor& x, size_t n, DType usual) {
  const auto over_x = [&](const Tensor& each) {
    return spread(c, each, x, c.integer("axis", 1), c.integer("block_size", 0));
  };
  const DType precision =
      c.dtype("precision", c.node.type == "QuantizeLinear" ? c[n].dtype() : DType::Float32);
  const Tensor levels = round(x.to(precision) / over_x(c[n]).to(precision)).to(DType::Float32);
  return c.has(n + 1) ? saturated(levels + over_x(c[n + 1]).to(DType::Float32), c[n + 1].dtype())
                      : saturated(levels, usual);
}

Results quantize_dynamically(Call& c) {
  const Tensor least = minimum(min(c[0]), 0);
  const Tensor range = maximum(max(c[0]), 0) - least;
  const Tensor scale = where(eq(range, 0), 1, range / 255);
  const Tensor zero = round(clamp(-least / scale, 0, 255));
  return {saturated(round(c[0] / scale) + zero, DType::UInt8), scale, zero.to(DType::UInt8)};
}

Results quantized_convolution(Call& c) {
  const Value x = dequantized(c, 0, 1, 0, DType::Float32);
  const auto bias =
      c.has(8) ? std::optional(c[8].to(DType::Float32) * (c[1] * c[4])) : std::nullopt;
  return quantized(c, convolve(c, x, dequantized(c, 3, 0, 0, DType::Float32), bias), 6,
                   c[0].dtype());
}

Results quantized_gemm(Call& c) {
  Tensor y = multiply(c, dequantized(c, 0), dequantized(c, 3, c.flag("transB") ? 0 : 1));
  y = (c.has(6) ? y + c[6].to(DType::Float32) * (c[1] * c[4]) : y) * c.number("alpha", 1);
  return c.has(7) ? quantized(c, y, 7, c[0].dtype()) : y;
}

template <Tensor (*function)(const Operand&, const Operand&)>
Results quantized_binary(Call& c) {
  const std::vector<Tensor> x =
      c.guards.aligned({dequantized(c, 0).tensor, dequantized(c, 3).tensor});
  return quantized(c, function(x[0], x[1]), 6, c[0].dtype());
}

Results quantized_unary(Call& c) {
  if (c.flag("channels_last")) {
    fail("channels_last is not supported");
  }
  Node plain = c.node;
  plain.op = find_op(plain.type.substr(std::string_view("com.microsoft.QLinear").size()));
  plain.opset = c.integer("opset", 13);
  Call call(plain, {dequantized(c, 0)}, {}, c.guards, {}, c.device);
  return quantized(c, plain.op->run(call)[0].tensor, 3, c[0].dtype());
}

Results quantized_concat(Call& c) {
  std::vector<Tensor> parts;
  for (size_t n = 2; n < c.inputs.size(); n += 3) {
    parts.push_back(dequantized(c, n).tensor);
  }
  return quantized(c, concat(parts, axis_among(c.integer("axis"), c[2].ndim())), 0, c[2].dtype());
}

/// Each row of the weights is blocks of packed levels, with a scale and a zero point for each
/// block.
Results multiply_by_bits(Call& c) {
  const int64_t bits = c.integer("bits", 4);
  if ((bits != 2 && bits != 4 && bits != 8) || c.has(4)) {
    fail("only 2, 4 and 8 bits are supported, and no indices of groups");
  }
  const Dim rows = c.integer("N");
  const Dim block = c.integer("block_size");
  const Dim blocks = (c.integer("K") + block - 1) / block;
  const auto for_blocks = [&](const Tensor& x) { return unsqueeze(narrow(x, 1, 0, blocks), 2); };
  const Tensor levels = reshape(fields_of(c[1], bits), {rows, blocks, block});
  const Tensor zero =
      !c.has(3) ? full({}, 1 << (bits - 1), DType::Int32) : reshape(c[3], {rows, -1});
  const Tensor centred =
      !c.has(3) ? levels - zero
                : levels - for_blocks(is_floating(zero.dtype()) ? zero : fields_of(zero, bits));
  const Tensor weights =
      centred.to(DType::Float32) * for_blocks(reshape(c[2], {rows, -1})).to(DType::Float32);
  const Tensor y =
      linear(c[0].to(DType::Float32), narrow(flatten(weights, 1), 1, 0, c.integer("K")));
  return (c.has(5) ? y + c[5] : y).to(c[0].dtype());
}

constexpr auto kOps = std::to_array<Op>({
    {"QuantizeLinear",
     [](Call& c) -> Results {
       return quantized(c, c[0], 1, c.dtype("output_dtype", DType::UInt8));
     },
     "axis block_size output_dtype precision saturate"},
    {"DequantizeLinear",
     [](Call& c) -> Results {
       return dequantized(c, 0, c.integer("axis", 1), c.integer("block_size", 0),
                          c.dtype("output_dtype", c[1].dtype()));
     },
     "axis block_size output_dtype"},
    {"DynamicQuantizeLinear", quantize_dynamically},
    {"MatMulInteger",
     [](Call& c) -> Results { return multiply(c, centred(c, 0, 2, -2), centred(c, 1, 3, -1)); }},
    {"ConvInteger",
     [](Call& c) -> Results { return convolve(c, centred(c, 0, 2, 1), centred(c, 1, 3, 0), {}); },
     kConvolutionAttributes},
    {"QLinearMatMul",
     [](Call& c) -> Results {
       return quantized(c,
                        multiply(c, dequantized(c, 0, -2, 0, DType::Float32),
                                 dequantized(c, 3, -1, 0, DType::Float32)),
                        6, c[0].dtype());
     }},
    {"QLinearConv", quantized_convolution, kConvolutionAttributes},
    {"com.microsoft.QGemm", quantized_gemm, "alpha transA transB"},
    {"com.microsoft.QLinearAdd", quantized_binary<add>},
    {"com.microsoft.QLinearMul", quantized_binary<mul>},
    {"com.microsoft.QLinearConcat", quantized_concat, "axis"},
    {"com.microsoft.QLinearAveragePool", quantized_unary,
     "auto_pad ceil_mode channels_last count_include_pad kernel_shape pads strides"},
    {"com.microsoft.QLinearGlobalAveragePool", quantized_unary, "channels_last"},
    {"com.microsoft.QLinearLeakyRelu", quantized_unary, "alpha"},
    {"com.microsoft.QLinearSigmoid", quantized_unary},
    {"com.microsoft.QLinearSoftmax", quantized_unary, "axis opset"},
    {"com.microsoft.MatMulNBits", multiply_by_bits, "K N accuracy_level bits block_size"},
});

}  // namespace

std::span<const Op> quantized_ops() { return kOps; }

}  // namespace frit::api::onnx
