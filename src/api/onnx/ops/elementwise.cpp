/// Ops on each element.

#include "frit/ops/elementwise.h"
#include <array>
#include <numeric>
#include "api/onnx/call.h"
#include "frit/ops/activation.h"
#include "frit/ops/creation.h"
#include "frit/ops/random.h"

namespace frit::api::onnx {
namespace {

template <Tensor (*function)(const Tensor&)>
Results unary(Call& c) {
  return function(c[0]);
}

/// Of all the inputs, from left to right.
template <Tensor (*function)(const Operand&, const Operand&)>
Results folded(Call& c) {
  const std::vector<Tensor> x = c.aligned(c.inputs.size());
  return std::accumulate(x.begin() + 1, x.end(), x[0], function);
}

template <Tensor (*function)(const Operand&, const Operand&)>
Results binary(Call& c) {
  const std::vector<Tensor> x = c.aligned(2);
  return function(x[0], x[1]);
}

Results power(Call& c) {
  const std::vector<Tensor> x = c.aligned(2);
  const std::optional<double> exponent = c.inputs[1].number;
  if (exponent && is_floating(x[0].dtype()) && x[1].ndim() <= x[0].ndim()) {
    return pow(x[0], *exponent);
  }
  const DType wide = is_floating(x[0].dtype()) == is_floating(x[1].dtype())
                         ? promote_types(x[0].dtype(), x[1].dtype())
                         : DType::Float64;
  return pow(x[0].to(wide), x[1].to(wide)).to(x[0].dtype());
}

Results clip(Call& c) {
  Tensor x = c[0];
  if (c.has(1) || c.has("min")) {
    x = c.has(1) ? maximum(x, c[1]) : maximum(x, c.number("min", 0));
  }
  if (c.has(2) || c.has("max")) {
    x = c.has(2) ? minimum(x, c[2]) : minimum(x, c.number("max", 0));
  }
  return x;
}

Results dropout(Call& c) {
  const double ratio = !c.has(2) || c.guards.equal(c.size(2), 0) ? 0
                       : c.has(1)                                ? c.numbers(1).at(0)
                                                                 : 0.5;
  if (ratio != 0 && c.has("seed")) {
    fail("in training mode, a seed of its own is not supported");
  }
  const Tensor kept =
      ratio == 0 ? ones(c[0].shape(), DType::Bool) : bernoulli(1 - ratio, c[0].shape());
  return {ratio == 0 ? c[0] : c[0] * kept / (1 - ratio), kept};
}

Tensor swish(const Tensor& x, double alpha) {
  return alpha == 1 ? silu(x) : x * sigmoid(x * alpha);
}

constexpr auto kOps = std::to_array<Op>({
    {"Abs", unary<abs>}, {"Acos", unary<acos>}, {"Acosh", unary<acosh>}, {"Asin", unary<asin>}, {"Asinh", unary<asinh>},
    {"Atan", unary<atan>}, {"Atanh", unary<atanh>}, {"BitwiseNot", unary<bitwise_not>}, {"Ceil", unary<ceil>},
    {"Cos", unary<cos>}, {"Cosh", unary<cosh>}, {"Erf", unary<erf>}, {"Exp", unary<exp>}, {"Expm1", unary<expm1>},
    {"Floor", unary<floor>}, {"HardSwish", unary<hardswish>}, {"IsNaN", unary<isnan>}, {"Log", unary<log>},
    {"Log1p", unary<log1p>}, {"Neg", unary<neg>}, {"Not", unary<logical_not>}, {"Reciprocal", unary<reciprocal>},
    {"Relu", unary<relu>}, {"Round", unary<round>}, {"Sigmoid", unary<sigmoid>}, {"Sin", unary<sin>},
    {"Sinh", unary<sinh>}, {"Sqrt", unary<sqrt>}, {"Tan", unary<tan>}, {"Tanh", unary<tanh>},
    {"Sign", [](Call& c) -> Results { return where(isnan(c[0]), c[0], sign(c[0])); }},

    {"Add", binary<add>}, {"Sub", binary<sub>}, {"Mul", binary<mul>}, {"And", binary<logical_and>},
    {"Or", binary<logical_or>}, {"Xor", binary<logical_xor>}, {"BitwiseAnd", binary<bitwise_and>},
    {"BitwiseOr", binary<bitwise_or>}, {"BitwiseXor", binary<bitwise_xor>}, {"Equal", binary<equal>},
    {"Greater", binary<greater>}, {"GreaterOrEqual", binary<greater_equal>}, {"Less", binary<less>},
    {"LessOrEqual", binary<less_equal>}, {"Max", folded<maximum>}, {"Min", folded<minimum>}, {"Sum", folded<add>},
    {"Pow", power},
    {"Mean", [](Call& c) -> Results { return folded<add>(c)[0].tensor / c.inputs.size(); }},
    {"Div", [](Call& c) { return is_floating(c[0].dtype()) ? binary<div>(c) : binary<trunc_divide>(c); }},
    {"Mod", [](Call& c) { return c.flag("fmod") ? binary<fmod>(c) : binary<remainder>(c); }, "fmod"},
    {"BitShift", [](Call& c) { return c.choice("direction", {"LEFT", "RIGHT"}) == 0 ? binary<left_shift>(c) : binary<right_shift>(c); }, "direction"},
    {"Where", [](Call& c) -> Results { const std::vector<Tensor> x = c.aligned(3); return where(x[0], x[1], x[2]); }},
    {"Clip", clip, "min max"},
    {"IsInf", [](Call& c) -> Results {
       return isinf(c[0]) && where(c[0] > 0, c.flag("detect_positive", true), c.flag("detect_negative", true)); }, "detect_negative detect_positive"},

    // The last two attributes are for 8-bit floats alone.
    {"Cast", [](Call& c) -> Results { return c[0].to(c.dtype("to")); }, "to saturate round_mode"},
    {"CastLike", [](Call& c) -> Results { return c[0].to(c[1].dtype()); }, "saturate round_mode"},
    {"BitCast", [](Call& c) -> Results { return c.dtype("to") == DType::Bool ? c[0] != 0 : bitcast(c[0], c.dtype("to")); }, "to"},
    {"Dropout", dropout, "ratio seed"},

    {"Celu", [](Call& c) -> Results { return elu(c[0], c.number("alpha", 1), 1, 1 / c.number("alpha", 1)); }, "alpha"},
    {"Elu", [](Call& c) -> Results { return elu(c[0], c.number("alpha", 1)); }, "alpha"},
    {"Selu", [](Call& c) -> Results { return elu(c[0], c.number("alpha", 1.6732632423543772), c.number("gamma", 1.0507009873554805)); }, "alpha gamma"},
    {"Gelu", [](Call& c) -> Results { return gelu(c[0], c.text("approximate", "none")); }, "approximate"},
    {"GeGLU", [](Call& c) -> Results { return gelu(c[0], c.text("approximate", "none")) * c[1]; }, "approximate"},
    {"Swish", [](Call& c) -> Results { return swish(c[0], c.number("alpha", 1)); }, "alpha"},
    {"SwiGLU", [](Call& c) -> Results { return swish(c[0], c.number("alpha", 1)) * c[1]; }, "alpha"},
    {"HardSigmoid", [](Call& c) -> Results { return clamp(c[0] * c.number("alpha", 0.2) + c.number("beta", 0.5), 0, 1); }, "alpha beta"},
    {"LeakyRelu", [](Call& c) -> Results { return leaky_relu(c[0], c.number("alpha", 0.01)); }, "alpha"},
    {"PRelu", [](Call& c) -> Results { return where(c[0] < 0, binary<mul>(c)[0].tensor, c[0]); }},
    {"ThresholdedRelu", [](Call& c) -> Results { return where(c[0] > c.number("alpha", 1), c[0], 0); }, "alpha"},
    {"Softplus", [](Call& c) -> Results { return softplus(c[0]); }},
    {"Mish", [](Call& c) -> Results { return c[0] * tanh(softplus(c[0])); }},
    {"Softsign", [](Call& c) -> Results { return c[0] / (1 + abs(c[0])); }},
    {"Shrink", [](Call& c) -> Results {
       return where(abs(c[0]) > c.number("lambd", 0.5), c[0] - sign(c[0]) * c.number("bias", 0), 0).to(c[0].dtype()); }, "bias lambd"},
});

}  // namespace

std::span<const Op> elementwise_ops() { return kOps; }

}  // namespace frit::api::onnx
