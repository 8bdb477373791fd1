#include "schedule/lower/inlining.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <set>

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
/// An expression reads up to so many temporaries of more than so many elements.
constexpr size_t kMostTemporaries = 4;
constexpr int64_t kSmallTemporary = 16 << 10;

void mark_pads_under_windows(const graph::Graph& graph, std::vector<bool>& found) {
  for (const graph::Instruction& window : graph.instructions) {
    if (window.op != Op::Window || size_hint(window.shape.back()) <= window.attributes.steps[0] ||
        window.shape[window.attributes.axes[0]] == 1) {
      continue;
    }
    int source = window.operands[0];
    while (graph[source].op == Op::Window || graph[source].op == Op::Reshape) {
      source = graph[source].operands[0];
    }
    // Padded windows would be many times the size of what they show.
    int padded = source;
    while (graph[padded].op == Op::Pad) {
      padded = graph[padded].operands[0];
    }
    found[source] = found[source] || (padded != source && graph[padded].op != Op::Window);
  }
}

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

std::vector<bool> always_stored(const graph::Graph& graph, bool copies_padding) {
  const auto bytes_of = [&](int id) {
    const Dim elements = graph[id].shape.numel();
    return static_cast<double>(size_hint(elements)) * static_cast<double>(size_of(graph[id].dtype));
  };
  const auto is_large = [&](int id) {
    return !provably_at_most(graph[id].shape.numel(), kSmallTemporary);
  };
  // For each instruction: its last reader through views, and how many large temporaries come before
  // it.
  std::vector<int> last_reader(graph.size());
  std::vector<int> made_before{0};
  for (int id = graph.size() - 1; id >= 0; --id) {
    for (const int operand : graph[id].operands) {
      const int reader = graph::is_view(graph[id].op) ? std::max(id, last_reader[id]) : id;
      last_reader[operand] = std::max(last_reader[operand], reader);
    }
  }
  for (int id = 0; id < graph.size(); ++id) {
    made_before.push_back(made_before.back() +
                          (!can_inline(graph, graph[id]) && is_large(id) ? 1 : 0));
  }
  std::vector<bool> found(graph.size());
  // The large temporaries that each instruction's expression reads.
  std::vector<std::set<int>> read(graph.size());
  for (int id = 0; id < graph.size(); ++id) {
    const graph::Instruction& instruction = graph[id];
    if (can_inline(graph, instruction)) {
      for (const int operand : instruction.operands) {
        read[id].insert(read[operand].begin(), read[operand].end());
      }
      std::erase_if(read[id], [&](int other) { return 2 * bytes_of(other) < bytes_of(id); });
      const bool lingers =
          made_before[std::max(last_reader[id], id)] > made_before[id] &&
          std::ranges::any_of(read[id], [&](int other) {
            return bytes_of(other) > kMostTemporaries * bytes_of(id) && last_reader[other] <= id;
          });
      found[id] =
          !graph::is_view(instruction.op) && (read[id].size() >= kMostTemporaries || lingers);
    }
    if (found[id] || !can_inline(graph, instruction)) {
      read[id] = is_large(id) ? std::set{id} : std::set<int>();
    }
  }
  if (copies_padding) {
    mark_pads_under_windows(graph, found);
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
          size_hint(graph[operand].shape.numel()) * 4 <= size_hint(instruction.shape.numel()) &&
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
  if (stage.is<Contract>()) {
    const AxisSet other_side = (axes & stage.columns()) != 0 ? stage.rows() : stage.columns();
    return stage.points(~other_side) * std::ceil(stage.points(other_side) / kTileEdge);
  }
  // It moves out of the loops inside the last one that it varies with.
  return stage.points(bit(std::bit_width(axes)) - 1);
}

bool inlining_pays(double cost, double evaluations, double elements) {
  return cost * evaluations <= (cost + kStoreCost) * elements + kLoadCost * evaluations;
}

}  // namespace frit::schedule
