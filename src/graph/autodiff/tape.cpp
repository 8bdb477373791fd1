#include "graph/autodiff/tape.h"

#include <algorithm>

namespace frit::graph {
namespace {

/// An integer computed from a float is constant almost everywhere, unless it holds the float's
/// bits. Those are followed, so that a gradient which reaches them is an error and not a zero.
bool carries_gradient(const Node& node) {
  if (node.op == Op::Detach || node.dtype == DType::Bool) {
    return false;
  }
  const auto holds_bits = [](const NodeRef& x) { return is_integer(x->dtype) && is_recorded(*x); };
  return is_floating(node.dtype) || node.op == Op::Bitcast ||
         std::ranges::any_of(node.operands(), holds_bits);
}

void add_to_tapes_of_operands(const TapeEntry& entry) {
  std::vector<std::shared_ptr<Tape>>& tapes = entry.result->tapes;
  for (const NodeRef& operand : entry.operands) {
    for (const std::shared_ptr<Tape>& tape : operand->tapes) {
      if (tape->is_open() && std::ranges::count(tapes, tape) == 0) {
        tapes.push_back(tape);
      }
    }
  }
  for (const std::shared_ptr<Tape>& tape : tapes) {
    tape->add(entry);
  }
}

}  // namespace

void Tape::add(TapeEntry entry) {
  const std::scoped_lock lock(mutex_);
  if (is_open()) {
    entries_.push_back(std::move(entry));
  }
}

std::vector<TapeEntry> Tape::close() {
  const std::scoped_lock lock(mutex_);
  is_open_.store(false, std::memory_order_release);
  return std::exchange(entries_, {});
}

int count_tapes(const Node& node) {
  return static_cast<int>(std::ranges::count_if(node.tapes, &Tape::is_open));
}

void record(const NodeRef& node) {
  if (carries_gradient(*node)) {
    add_to_tapes_of_operands({node, node->operands()});
  }
}

NodeRef watch(const NodeRef& x, const std::shared_ptr<Tape>& tape) {
  NodeRef input = with_rule(x, {x}, [](const NodeRef& cotangent, const NodeRef& /*result*/) {
    return std::vector{cotangent};
  });
  input->tapes.push_back(tape);
  tape->add({input, {}});
  return input;
}

// The node is not made an alias of a value in memory, which would keep that from being donated.
NodeRef with_rule(const NodeRef& value, std::vector<NodeRef> operands, GradientRule rule) {
  NodeRef node = Node::make({Op::Detach, value->dtype, value->device, value->shape}, {value});
  add_to_tapes_of_operands({node, std::move(operands), std::move(rule)});
  return node;
}

}  // namespace frit::graph
