#include "graph/rewrite/rewrite.h"

#include <algorithm>
#include <cmath>
#include <optional>

#include "graph/ir/shape.h"
#include "graph/symbolic/symbolic.h"

namespace frit::graph {
namespace {

constexpr int kUnchanged = -1;

size_t hash_of(const Instruction& instruction) {
  size_t hash = static_cast<size_t>(instruction.op) + 128 * instruction.attributes.bits +
                (instruction.attributes.bits >> 32);
  for (const int operand : instruction.operands) {
    hash = hash * 1000003 + operand;
  }
  return hash;
}

/// The value of every element, if the instruction is a constant or a broadcast one.
std::optional<Scalar> uniform_value(const Graph& graph, int position) {
  const Instruction& seen = graph[position];
  const Instruction& source = seen.op == Op::Expand ? graph[seen.operands[0]] : seen;
  if (source.op != Op::Constant) {
    return std::nullopt;
  }
  return from_bits(source.attributes.bits, source.dtype);
}

/// Whether `op` gives back its other operand when this one is on the right, or on the left.
bool is_neutral(Op op, const std::optional<Scalar>& operand, bool on_right) {
  if (!operand) {
    return false;
  }
  const auto value = operand->to<double>();
  if (op == Op::Mul || (op == Op::Div && on_right)) {
    return value == 1;
  }
  return (op == Op::Add || (op == Op::Sub && on_right)) && !operand->is_floating() && value == 0;
}

Graph without_dead_code(Graph graph) {
  std::vector<bool> live(graph.size());
  for (const Output& output : graph.outputs) {
    live[output.instruction] = true;
  }
  for (int position = graph.size() - 1; position >= 0; --position) {
    if (live[position] || graph[position].op == Op::Store) {
      live[position] = true;
      for (const int operand : graph[position].operands) {
        live[operand] = true;
      }
    }
  }
  std::vector<int> kept = first_axes(graph.size());
  std::erase_if(kept, [&](int position) { return !live[position]; });
  return rearranged(std::move(graph), kept);
}

}  // namespace

int GraphWriter::broadcast(int operand, const Shape& shape) {
  return add(Op::Expand, graph_[operand].dtype, shape, {operand});
}

int GraphWriter::fold(const Instruction& instruction) {
  const auto& [op, dtype, device, shape, attributes] = static_cast<const Primitive&>(instruction);
  const std::vector<int>& x = instruction.operands;
  const bool reshapes = op == Op::Reshape || op == Op::Expand;
  if (op == Op::Detach || ((reshapes || op == Op::Cast) && graph_[x[0]].shape == shape &&
                           graph_[x[0]].dtype == dtype)) {
    return x[0];
  }
  if (reshapes && graph_[x[0]].op == op) {
    return add(op, dtype, shape, {graph_[x[0]].operands[0]});
  }
  if (op == Op::Update && graph_[x[1]].shape == shape && x.size() == 3 &&
      attributes.steps[0] == 1 && attributes.combiner == Op::Store &&
      known_value(graph_[x[2]]) == Dim(0)) {
    return x[1];
  }
  if (op == Op::Size && attributes.offsets[0].is_constant()) {
    return constant(attributes.offsets[0].value(), dtype);
  }
  if (!is_elementwise(op)) {
    return kUnchanged;
  }
  std::vector<Scalar> known;
  for (const int operand : x) {
    const std::optional<Scalar> value = uniform_value(graph_, operand);
    if (value && !std::isnan(value->to<double>())) {  // the host may not keep a NaN's bits
      known.push_back(*value);
    }
  }
  if (known.size() == x.size() && info(op).fold != nullptr) {
    return broadcast(constant(info(op).fold(known), dtype), shape);
  }
  const std::optional<Scalar> first = uniform_value(graph_, x[0]);
  if (op == Op::Select && first) {
    return broadcast(x[first->to<bool>() ? 1 : 2], shape);
  }
  if (is_neutral(op, uniform_value(graph_, x.back()), true)) {
    return broadcast(x[0], shape);
  }
  return is_neutral(op, first, false) ? broadcast(x[1], shape) : kUnchanged;
}

int GraphWriter::add(Instruction instruction) {
  if (const int folded = fold(instruction); folded != kUnchanged) {
    return folded;
  }
  if (info(instruction.op).commutes) {
    std::ranges::sort(instruction.operands);
  }
  if (instruction.op != Op::Empty) {
    const size_t hash = hash_of(instruction);
    for (auto [known, end] = by_hash_.equal_range(hash); known != end; ++known) {
      const Instruction& other = graph_[known->second];
      if (other.operands == instruction.operands &&
          static_cast<const Primitive&>(other) == instruction) {
        return known->second;
      }
    }
    by_hash_.emplace(hash, graph_.size());
  }
  graph_.instructions.push_back(std::move(instruction));
  return graph_.size() - 1;
}

int GraphWriter::add(Op op, DType dtype, Shape shape, std::vector<int> operands,
                     Attributes attributes) {
  return add({{op, dtype, current_->device, std::move(shape), std::move(attributes)},
              std::move(operands),
              current_->origin,
              current_->source,
              current_->serial});
}

int GraphWriter::constant(const Scalar& value, DType dtype) {
  return add(Op::Constant, dtype, {}, {}, {.bits = to_bits(value, dtype)});
}

int GraphWriter::size(const Dim& dim) {
  return add(Op::Size, DType::Int64, {}, {}, {.offsets = {dim}});
}

int GraphWriter::elementwise(Op op, std::vector<int> operands) {
  Shape shape;
  for (const int operand : operands) {
    shape = broadcast_shapes(info(op).name, shape, graph_[operand].shape);
  }
  const DType dtype = info(op).gives_bool ? DType::Bool : graph_[operands.back()].dtype;
  return add(op, dtype, std::move(shape), std::move(operands));
}

int GraphWriter::cast(int operand, DType dtype) {
  return add(Op::Cast, dtype, graph_[operand].shape, {operand});
}

Graph rewrite(const Graph& graph, const std::function<int(GraphWriter&, Instruction)>& rule) {
  GraphWriter writer;
  std::vector<int> replacement;
  for (const Instruction& original : graph.instructions) {
    Instruction instruction = original;
    for (int& operand : instruction.operands) {
      operand = replacement[operand];
    }
    writer.current_ = &original;
    replacement.push_back(rule(writer, std::move(instruction)));
  }
  writer.graph_.inputs = graph.inputs;
  writer.graph_.symbols = graph.symbols;
  for (const Output& output : graph.outputs) {
    writer.graph_.outputs.push_back({replacement[output.instruction], output.strides});
  }
  return without_dead_code(std::move(writer.graph_));
}

Graph simplify(const Graph& graph) {
  return rewrite(graph, [](GraphWriter& writer, Instruction instruction) {
    return writer.add(std::move(instruction));
  });
}

Graph rearranged(Graph graph, const std::vector<int>& positions) {
  std::vector<int> moved(graph.size());
  std::vector<Instruction> kept;
  for (const int position : positions) {
    moved[position] = static_cast<int>(kept.size());
    kept.push_back(std::move(graph.instructions[position]));
    for (int& operand : kept.back().operands) {
      operand = moved[operand];
    }
  }
  for (Output& output : graph.outputs) {
    output.instruction = moved[output.instruction];
  }
  graph.instructions = std::move(kept);
  return graph;
}

}  // namespace frit::graph
