#include "runtime/cuda/generated_product.h"

#include <numbers>

#include "graph/ir/build.h"
#include "runtime/compile/trace.h"

namespace frit::runtime::cuda {
namespace {

using graph::elementwise;
using graph::NodeRef;
using graph::Op;

/// x / (1 + exp(-2u)), where u = sqrt(2 / pi) * (x + 0.044715 x^3).
NodeRef tanh_gelu(const NodeRef& x) {
  constexpr double kLinear = -2 * std::numbers::sqrt2 * std::numbers::inv_sqrtpi;
  const auto number = [&](double value) { return graph::constant(value, x->dtype); };
  const auto add = [](const NodeRef& a, const NodeRef& b) { return elementwise(Op::Add, {a, b}); };
  const auto mul = [](const NodeRef& a, const NodeRef& b) { return elementwise(Op::Mul, {a, b}); };
  const NodeRef power = mul(add(number(kLinear), mul(number(kLinear * 0.044715), mul(x, x))), x);
  return elementwise(Op::Div, {x, add(number(1), elementwise(Op::Exp, {power}))});
}

SymbolicStrides strides_of(const schedule::MatrixStrides& strides) {
  return {strides.batch, strides.row, strides.column};
}

}  // namespace

Program generate_product(const schedule::MatrixProduct& product, Device device) {
  std::vector<NodeRef> inputs;
  const auto input = [&](Shape shape) {
    inputs.push_back(graph::placeholder(product.operand_dtype, std::move(shape), device));
    return graph::cast(inputs.back(), graph::compute_type(product.operand_dtype));
  };
  const NodeRef left = input({product.batch, product.rows, product.k});
  const NodeRef right = input({product.batch, product.k, product.columns});
  NodeRef result = graph::contract(left, right, {{0}, {0}, {2}, {1}});
  if (product.has_bias) {
    result = elementwise(Op::Add, {result, input({product.columns})});
  }
  if (product.activation == schedule::Activation::TanhGelu) {
    result = tanh_gelu(result);
  }
  result = graph::cast(result, product.result_dtype);

  graph::Graph graph = make_trace("matmul", inputs, {&result, 1}).graph;
  graph.inputs[0].strides = strides_of(product.left);
  graph.inputs[1].strides = strides_of(product.right);
  graph.outputs[0].strides = strides_of(product.result);
  Options options = current_options(device);
  options.may_use_library = false;
  options.allows_tf32 = product.uses_tf32;
  return build_program(graph, options);
}

}  // namespace frit::runtime::cuda
