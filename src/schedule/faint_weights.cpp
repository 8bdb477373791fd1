#include "schedule/faint_weights.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <set>

#include "graph/rewrite.h"

namespace frit::schedule {
namespace {

using graph::Graph;
using graph::Instruction;
using graph::Op;

/// A faint weight is under half of this number's last bit.
constexpr double kLeastToDrown = 1e-27;

bool reduces_by(Op combiner, const Instruction& instruction) {
  return instruction.op == Op::Reduce && instruction.attributes.combiner == combiner;
}

bool compares(const Instruction& instruction) {
  return instruction.op == Op::Less || instruction.op == Op::LessEqual ||
         instruction.op == Op::Equal;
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
  if (!reduces_by(Op::Maximum, peak) || peak.operands[0] != sides[0] ||
      weights.shape != graph[sides[0]].shape) {
    return nullptr;
  }
  Shape kept = graph[sides[0]].shape;
  for (const int axis : peak.attributes.axes) {
    kept[axis] = 1;
  }
  return shift.shape == kept ? &peak : nullptr;
}

/// Whether this is the total of a softmax, and so at least 1. Weights with no total are no softmax.
bool is_total(const Graph& graph, const Instruction& total) {
  const Instruction* peak =
      reduces_by(Op::Add, total) ? peak_under(graph, graph[total.operands[0]]) : nullptr;
  return peak != nullptr && peak->attributes.axes == total.attributes.axes;
}

/// Only a constant is sure to, since a tensor such as a bias may hold zeros.
bool has_operand_that_drowns(const Graph& graph, const Instruction& user) {
  return std::ranges::any_of(user.operands, [&](int operand) {
    const Instruction& term = graph[operand];
    return term.op == Op::Constant && !term.attributes.varying &&
           std::abs(graph::from_bits(term.attributes.bits, term.dtype).to<double>()) >=
               kLeastToDrown;
  });
}

/// For each instruction, whether it may consist of faint terms alone.
std::vector<bool> may_be_faint(const Graph& graph, const std::set<int>& weights) {
  std::vector<bool> faint(graph.size());
  const auto is_faint = [&](int operand) -> bool { return faint[operand]; };
  for (int position = 0; position < graph.size(); ++position) {
    const Instruction& each = graph[position];
    const bool adds = each.op == Op::Add || each.op == Op::Sub;
    const bool loses_them = ((adds || compares(each)) && has_operand_that_drowns(graph, each)) ||
                            each.op == Op::Exp || each.op == Op::Cos || is_total(graph, each);
    faint[position] =
        weights.contains(position) || (!loses_them && std::ranges::any_of(each.operands, is_faint));
  }
  return faint;
}

bool is_in_proportion(const Instruction& user, size_t place) {
  return graph::is_view(user.op) || user.op == Op::Mul || user.op == Op::Contiguous ||
         (user.op == Op::Cast && is_floating(user.dtype)) || (user.op == Op::Div && place == 0) ||
         (user.op == Op::Select && place != 0);
}

/// Whether zero and a faint number give about the same. A logarithm, a root, a divisor and a
/// comparison with zero are among what tells them apart.
bool is_smooth_at_zero(const Graph& graph, const Instruction& user, size_t place) {
  constexpr std::array kSmooth{Op::Neg,     Op::Abs,    Op::Exp,      Op::Tanh, Op::Erf,
                               Op::Sin,     Op::Cos,    Op::Add,      Op::Sub,  Op::Maximum,
                               Op::Minimum, Op::Reduce, Op::Contract, Op::Scan, Op::Gather,
                               Op::Scatter, Op::Update, Op::Store};
  return is_in_proportion(user, place) || std::ranges::count(kSmooth, user.op) != 0 ||
         (compares(user) && has_operand_that_drowns(graph, user));
}

/// What becomes of a value.
struct Fate {
  /// These two follow the steps that keep it in proportion.
  bool is_seen = false;
  bool is_contracted = false;
  /// This follows every step that may still be faint, through sums and products too.
  bool is_magnified = false;
};

std::vector<Fate> fates_of(const Graph& graph, const std::vector<bool>& faint) {
  std::vector<Fate> fates(graph.size());
  for (const graph::Output& output : graph.outputs) {
    fates[output.instruction].is_seen = true;
  }
  for (int position = graph.size() - 1; position >= 0; --position) {
    const Instruction& user = graph[position];
    for (size_t place = 0; place < user.operands.size(); ++place) {
      Fate& fate = fates[user.operands[place]];
      fate.is_magnified |= !is_smooth_at_zero(graph, user, place) ||
                           (faint[position] && fates[position].is_magnified);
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

std::set<int> weights_to_drop(const Graph& graph) {
  std::set<int> weights;
  for (const Instruction& total : graph.instructions) {
    if (is_total(graph, total)) {
      weights.insert(total.operands[0]);
    }
  }
  const std::vector<Fate> fates = fates_of(graph, may_be_faint(graph, weights));
  std::erase_if(weights, [&](int each) {
    return !fates[each].is_contracted || fates[each].is_seen || fates[each].is_magnified;
  });
  return weights;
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
