#include "graph/ir/graph.h"

#include <algorithm>

#include "graph/ir/fail.h"

namespace frit::graph {
namespace {

std::string describe_attributes(const Graph& graph, const Instruction& instruction) {
  const Attributes& attributes = instruction.attributes;
  if (instruction.op == Op::Constant) {
    return ' ' + format_bits(attributes.bits, instruction.dtype);
  }
  if (instruction.op == Op::Buffer) {
    const Input& input = graph.inputs[attributes.bits];
    return fmt::format(" {} strides={}{}{}", attributes.bits, input.strides,
                       input.donated ? " donated" : "", input.identity != 0 ? " constant" : "");
  }
  std::string text;
  const auto list = [&](std::string_view name, const auto& values) {
    if (!values.empty()) {
      text += fmt::format(" {}=[{}]", name, fmt::join(values, ", "));
    }
  };
  list("axes", attributes.axes);
  list("steps", attributes.steps);
  list("offsets", attributes.offsets);
  if (instruction.op == Op::Scan || instruction.op == Op::Scatter) {
    text += fmt::format(" combiner={}", info(attributes.combiner).name);
  }
  return attributes.descending ? text + " descending" : text;
}

}  // namespace

bool is_symbolic(const Graph& graph) {
  const auto holds_symbol = [](const Primitive& primitive) { return is_symbolic(primitive); };
  return !graph.symbols.empty() || std::ranges::any_of(graph.instructions, holds_symbol);
}

std::string_view display_name(const Primitive& primitive) {
  const Op combiner = primitive.attributes.combiner;
  if (primitive.op == Op::ArgReduce) {
    return combiner == Op::Maximum ? "argmax" : "argmin";
  }
  if (primitive.op != Op::Reduce) {
    return info(primitive.op).name;
  }
  if (combiner == Op::Add || combiner == Op::Mul) {
    return combiner == Op::Add ? "sum" : "prod";
  }
  return combiner == Op::Maximum ? "max" : "min";
}

std::string describe(const OriginRef& origin) {
  return origin ? fmt::format("{} ({})", origin->label, origin->source) : "";
}

std::string to_string(const Graph& graph) {
  std::string text;
  for (int position = 0; position < graph.size(); ++position) {
    const Instruction& instruction = graph[position];
    text += fmt::format("%{}: {}{} = {}", position, instruction.dtype, instruction.shape,
                        display_name(instruction));
    for (const int operand : instruction.operands) {
      text += fmt::format(" %{}", operand);
    }
    text += describe_attributes(graph, instruction);
    text += instruction.origin ? fmt::format("  # {}\n", describe(instruction.origin)) : "\n";
  }
  for (const Output& output : graph.outputs) {
    text += fmt::format("output %{} strides={}\n", output.instruction, output.strides);
  }
  return text;
}

}  // namespace frit::graph
