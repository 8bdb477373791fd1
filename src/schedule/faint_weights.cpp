#include "schedule/faint_weights.h"

#include <algorithm>
#include <cmath>
#include <set>

#include "graph/rewrite.h"

namespace frit::schedule {
namespace {

using graph::Graph;
using graph::Instruction;
using graph::Op;

bool reduces_by(Op combiner, const Instruction& instruction) {
  return instruction.op == Op::Reduce && instruction.attributes.combiner == combiner;
}

/// Looks through `peak == -inf ? c : peak`, which only differs in a row with no weight at all.
int unguarded(const Graph& graph, int position) {
  const Instruction& select = graph[position];
  if (select.op != Op::Select || graph[select.operands[0]].op != Op::Equal) {
    return position;
  }
  const std::vector<int>& compared = graph[select.operands[0]].operands;
  const auto is_lowest = [&](int operand) {
    return graph[operand].op == Op::Constant &&
           graph[operand].attributes.bits == graph::to_bits(-INFINITY, DType::Float32);
  };
  const bool guards = std::ranges::count(compared, select.operands[2]) != 0 &&
                      std::ranges::any_of(compared, is_lowest);
  return guards ? select.operands[2] : position;
}

/// The Reduce in `exp(x - max(x))`, or null for any other instruction.
const Instruction* peak_under(const Graph& graph, const Instruction& weights) {
  if (weights.op != Op::Exp || weights.dtype != DType::Float32 ||
      graph[weights.operands[0]].op != Op::Sub) {
    return nullptr;
  }
  const std::vector<int>& sides = graph[weights.operands[0]].operands;
  const Instruction& shift = graph[unguarded(graph, sides[1])];
  const Instruction& peak = shift.op == Op::Reshape ? graph[shift.operands[0]] : shift;
  if (!reduces_by(Op::Maximum, peak) || peak.operands[0] != sides[0]) {
    return nullptr;
  }
  Shape kept = graph[sides[0]].shape;
  for (const int axis : peak.attributes.axes) {
    kept[axis] = 1;
  }
  return shift.shape == kept ? &peak : nullptr;
}

/// What becomes of a value, through the steps that keep it in proportion.
struct Fate {
  bool is_seen = false;
  bool is_contracted = false;
};

bool is_in_proportion(const Instruction& user, size_t place) {
  return graph::is_view(user.op) || user.op == Op::Mul || user.op == Op::Contiguous ||
         (user.op == Op::Cast && is_floating(user.dtype)) || (user.op == Op::Div && place == 0) ||
         (user.op == Op::Select && place != 0);
}

std::vector<Fate> fates_of(const Graph& graph) {
  std::vector<Fate> fates(graph.size());
  for (const graph::Output& output : graph.outputs) {
    fates[output.instruction].is_seen = true;
  }
  for (int position = graph.size() - 1; position >= 0; --position) {
    const Instruction& user = graph[position];
    for (size_t place = 0; place < user.operands.size(); ++place) {
      Fate& fate = fates[user.operands[place]];
      if (is_in_proportion(user, place)) {
        fate.is_seen |= fates[position].is_seen;
        fate.is_contracted |= fates[position].is_contracted;
      } else if (user.op == Op::Contract) {
        fate.is_contracted = true;
      } else if (!reduces_by(Op::Add, user)) {
        fate.is_seen = true;
      }
    }
  }
  return fates;
}

/// Weights with no total are no softmax. A product in the log domain needs even its faintest terms.
std::set<int> weights_to_drop(const Graph& graph) {
  const std::vector<Fate> fates = fates_of(graph);
  std::set<int> found;
  for (const Instruction& total : graph.instructions) {
    if (!reduces_by(Op::Add, total)) {
      continue;
    }
    const int weights = total.operands[0];
    const Instruction* peak = peak_under(graph, graph[weights]);
    if (peak != nullptr && peak->attributes.axes == total.attributes.axes &&
        fates[weights].is_contracted && !fates[weights].is_seen) {
      found.insert(weights);
    }
  }
  return found;
}

}  // namespace

Graph drop_faint_weights(const Graph& graph) {
  const std::set<int> weights = weights_to_drop(graph);
  if (weights.empty()) {
    return graph;
  }
  int position = 0;
  return graph::rewrite(graph, [&](graph::GraphWriter& writer, Instruction instruction) {
    if (weights.contains(position++)) {
      int& exponent = instruction.operands[0];
      const int is_faint =
          writer.elementwise(Op::Less, {exponent, writer.constant(kFaintExponent, DType::Float32)});
      exponent = writer.elementwise(
          Op::Select, {is_faint, writer.constant(-INFINITY, DType::Float32), exponent});
    }
    return writer.add(std::move(instruction));
  });
}

}  // namespace frit::schedule
