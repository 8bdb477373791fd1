#include "schedule/inlining.h"

#include <algorithm>
#include <bit>
#include <cmath>

namespace frit::schedule {
namespace {

using graph::Op;

/// Up to this many terms, a reduction has too few for a vector and is cheaper written out.
constexpr int64_t kMostUnrolledTerms = 4;
/// In the units of the op table. A stored value costs a pass of its own as well as the store.
constexpr double kLoadCost = 2;
constexpr double kStoreCost = 4;
/// Shared operands make the sum over a deep graph exponential; past this it is simply "costly".
constexpr double kCostCeiling = 1000;

}  // namespace

Shape reduced_extents(const graph::Graph& graph, const graph::Instruction& instruction) {
  const Shape& operand = graph[instruction.operands[0]].shape;
  if (instruction.op == Op::Contract) {
    return {operand.end() - instruction.attributes.axes[1], operand.end()};
  }
  Shape extents;
  for (const int axis : instruction.attributes.axes) {
    extents.push_back(operand[axis]);
  }
  return extents;
}

bool can_inline(const graph::Graph& graph, const graph::Instruction& instruction) {
  if (instruction.op == Op::Reduce || instruction.op == Op::Contract) {
    const Dim terms = reduced_extents(graph, instruction).numel();
    return terms.is_constant() && terms <= kMostUnrolledTerms;
  }
  return graph::info(instruction.op).kind != graph::OpKind::Other || instruction.op == Op::Gather;
}

std::vector<bool> pads_under_windows(const graph::Graph& graph) {
  std::vector<bool> found(graph.size());
  for (const graph::Instruction& window : graph.instructions) {
    if (window.op != Op::Window || typical(window.shape.back()) <= window.attributes.steps[0] ||
        window.shape[window.attributes.axes[0]] == 1) {
      continue;
    }
    int source = window.operands[0];
    while (graph[source].op == Op::Window || graph[source].op == Op::Reshape) {
      source = graph[source].operands[0];
    }
    found[source] = graph[source].op == Op::Pad;
  }
  return found;
}

std::vector<double> recomputation_costs(const graph::Graph& graph,
                                        const std::vector<bool>& is_copied) {
  std::vector<double> costs;
  for (const graph::Instruction& instruction : graph.instructions) {
    double cost = graph::info(instruction.op).cost;
    for (const int operand : instruction.operands) {
      // An operand that is broadcast is mostly computed outside the inner loop, or staged.
      const bool shared =
          typical(graph[operand].shape.numel()) * 4 <= typical(instruction.shape.numel()) &&
          graph::is_elementwise(instruction.op);
      cost += shared ? std::min(costs[operand], graph[operand].shape.empty() ? 0.0 : 1.0)
                     : costs[operand];
    }
    if (instruction.op == Op::Buffer || is_copied[costs.size()] ||
        !can_inline(graph, instruction)) {
      cost = kLoadCost;
    } else if (instruction.op == Op::Reduce || instruction.op == Op::Contract) {
      cost = (cost + 1) * static_cast<double>(reduced_extents(graph, instruction).numel().value());
    }
    costs.push_back(std::min(cost, kCostCeiling));
  }
  return costs;
}

double evaluations(const Stage& stage, AxisSet axes) {
  if (stage.kind == Stage::Kind::Contract) {
    const AxisSet other_side = (axes & stage.columns) != 0 ? stage.rows : stage.columns;
    return stage.points(~other_side) * std::ceil(stage.points(other_side) / kTileEdge);
  }
  // It moves out of the loops inside the last one that it varies with.
  return stage.points(bit(std::bit_width(axes)) - 1);
}

bool inlining_pays(double cost, double evaluations, double elements) {
  return cost * evaluations <= (cost + kStoreCost) * elements + kLoadCost * evaluations;
}

}  // namespace frit::schedule
