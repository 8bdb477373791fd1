#include "api/onnx/known.h"

#include <algorithm>
#include <array>
#include <map>
#include <numeric>

#include "api/tensor/handle.h"
#include "frit/ops/shape.h"
#include "graph/ir/shape.h"

namespace frit::api::onnx {
namespace {

/// One element of the result, from those of the operands. It throws where it cannot tell.
using Rule = Dim (*)(const Shape& x, Guards& guards);

/// Here ONNX and Dim round alike.
const Dim& divisor_of(const Shape& x, Guards& guards) {
  if (!guards.at_most(0, x.at(0)) || !guards.at_most(1, x.at(1))) {
    fail("an operand is negative");
  }
  return x[1];
}

const std::map<std::string_view, Rule>& rules() {
  using X = const Shape&;
  static const std::map<std::string_view, Rule> table{
      {"Cast", [](X x, Guards&) { return x.at(0); }},
      {"CastLike", [](X x, Guards&) { return x.at(0); }},
      {"Neg", [](X x, Guards&) { return -x.at(0); }},
      {"Abs", [](X x, Guards&) { return max(x.at(0), -x.at(0)); }},
      {"Not", [](X x, Guards&) { return 1 - x.at(0); }},
      {"Add", [](X x, Guards&) { return x.at(0) + x.at(1); }},
      {"Sub", [](X x, Guards&) { return x.at(0) - x.at(1); }},
      {"Mul", [](X x, Guards&) { return x.at(0) * x.at(1); }},
      {"Div", [](X x, Guards& guards) { return x.at(0) / divisor_of(x, guards); }},
      {"Mod", [](X x, Guards& guards) { return x.at(0) % divisor_of(x, guards); }},
      {"And", [](X x, Guards&) { return min(x.at(0), x.at(1)); }},
      {"Or", [](X x, Guards&) { return max(x.at(0), x.at(1)); }},
      {"Min",
       [](X x, Guards&) {
         return std::accumulate(x.begin(), x.end(), x.at(0), frit::detail::least);
       }},
      {"Max",
       [](X x, Guards&) {
         return std::accumulate(x.begin(), x.end(), x.at(0), frit::detail::greatest);
       }},
      {"Equal", [](X x, Guards& guards) { return Dim(guards.equal(x.at(0), x.at(1))); }},
      {"Less", [](X x, Guards& guards) { return Dim(!guards.at_most(x.at(1), x.at(0))); }},
      {"Greater", [](X x, Guards& guards) { return Dim(!guards.at_most(x.at(0), x.at(1))); }},
      {"LessOrEqual", [](X x, Guards& guards) { return Dim(guards.at_most(x.at(0), x.at(1))); }},
      {"GreaterOrEqual", [](X x, Guards& guards) { return Dim(guards.at_most(x.at(1), x.at(0))); }},
      {"Where", [](X x, Guards&) { return x.at(0) != 0 ? x.at(1) : x.at(2); }},
  };
  return table;
}

/// 0, 1, ... in the host's memory, so that a view of it is read with no kernel.
Tensor positions_like(const Tensor& x) {
  const auto [positions, data] = allocate_tensor(x.shape(), DType::Int64);
  std::iota(reinterpret_cast<int64_t*>(data), reinterpret_cast<int64_t*>(data) + x.numel().value(),
            0);
  return positions;
}

Shape picked(const Shape& elements, const std::vector<int64_t>& positions) {
  Shape result;
  for (const int64_t position : positions) {
    result.push_back(elements.at(position < 0 ? position + elements.rank() : position));
  }
  return result;
}

Shape apply(Rule rule, Call& call, const Tensor& result) {
  std::vector<Shape> operands(result.numel());
  for (const Value& input : call.inputs) {
    const Shape elements =
        picked(input.known.value(),
               expand(positions_like(input.tensor), result.shape()).to_vector<int64_t>());
    for (size_t index = 0; index < operands.size(); ++index) {
      operands[index].push_back(elements[index]);
    }
  }
  Shape elements;
  for (const Shape& each : operands) {
    const Dim element = rule(each, call.guards);
    elements.push_back(result.dtype() == DType::Bool ? Dim(!call.guards.equal(element, 0))
                                                     : element);
  }
  return elements;
}

std::optional<Shape> elements_of(Call& call, const Tensor& result, size_t output) {
  constexpr auto kViews = std::to_array<std::string_view>(
      {"Expand", "Flatten", "Reshape", "Slice", "Split", "Squeeze", "Transpose", "Unsqueeze"});
  const std::string& type = call.node.type;
  const Shape& first = call.inputs[0].known.value();
  if (const auto rule = rules().find(type); rule != rules().end()) {
    return apply(rule->second, call, result);
  }
  if (std::ranges::count(kViews, type) != 0) {
    Call twin(call.node, call.inputs, {}, call.guards, {}, Device::cpu());
    twin.inputs[0] = positions_like(call[0]);
    return picked(first, call.node.op->run(twin)[output].tensor.to_vector<int64_t>());
  }
  if (type == "Gather" && call[0].ndim() == 1) {
    return picked(first, call.constants(1));
  }
  if (type == "Concat" && call.axis({}) == 0) {
    Shape joined;
    std::ranges::for_each(call.inputs, [&](const Value& x) {
      std::ranges::copy(x.known.value(), std::back_inserter(joined));
    });
    return joined;
  }
  return type == "ReduceProd" && result.numel() == 1 ? std::optional(Shape{first.numel()})
                                                     : std::nullopt;
}

}  // namespace

Values with_known_elements(Call& call, Values results) {
  const auto is_known = [](const Value& x) {
    return x.known || (!x.tensor.defined() && !x.sequence);
  };
  if (!call.has(0) || !std::ranges::all_of(call.inputs, is_known)) {
    return results;
  }
  for (size_t output = 0; output < results.size(); ++output) {
    const Tensor x = results[output].tensor;
    if (results[output].known || !x.defined() || !graph::is_constant(x.shape()) ||
        x.numel() > kMostKnown ||
        (x.dtype() != DType::Int64 && x.dtype() != DType::Int32 && x.dtype() != DType::Bool)) {
      continue;
    }
    const auto wraps = [&](const Dim& element) {
      return x.dtype() == DType::Int32 &&
             !(call.guards.at_most(INT32_MIN, element) && call.guards.at_most(element, INT32_MAX));
    };
    try {
      if (const auto elements = elements_of(call, x, output);
          elements && std::ranges::none_of(*elements, wraps)) {
        results[output] = known_value(*elements, x.shape(), x.dtype(), call.device);
      }
    } catch (const std::exception&) {
      return results;  // An overflow or a bad index is the kernel's to deal with.
    }
  }
  return results;
}

}  // namespace frit::api::onnx
