/// What a function did with the values that it is differentiated in, kept for the backward pass.
///
/// A node forgets its operands when it is realized, and a tape does not. Nodes find their tapes
/// through their operands, so it does not matter which thread builds them, and a node that depends
/// on the inputs of nested differentiations goes on the tape of each.
#pragma once

#include <atomic>
#include <functional>
#include <memory>
#include <mutex>
#include <vector>

#include "graph/ir/node.h"

namespace frit::graph {

/// The gradient of each operand, in any shape that it broadcasts to. Null stands for zero.
using GradientRule =
    std::function<std::vector<NodeRef>(const NodeRef& cotangent, const NodeRef& result)>;

struct TapeEntry {
  NodeRef result;
  std::vector<NodeRef> operands;
  /// Empty for the rule of the result's primitive.
  GradientRule rule = nullptr;
};

class Tape {
 public:
  bool is_open() const { return is_open_.load(std::memory_order_acquire); }
  void add(TapeEntry entry);
  /// Ends the recording, and gives the entries, operands first. Until then the tape and its nodes
  /// keep each other alive.
  std::vector<TapeEntry> close();

 private:
  std::mutex mutex_;
  std::vector<TapeEntry> entries_;
  std::atomic<bool> is_open_ = true;
};

/// The open tapes that the node is on. Each holds one reference to it.
int count_tapes(const Node& node);
inline bool is_recorded(const Node& node) { return !node.tapes.empty() && count_tapes(node) != 0; }

/// Puts a node just made on the open tapes of its operands, if a gradient could reach it.
void record(const NodeRef& node);

/// The value of x as an input of `tape`, distinct from every other use of x.
NodeRef watch(const NodeRef& x, const std::shared_ptr<Tape>& tape);

/// The same value, whose gradient goes to `operands` by `rule`, however it was computed.
NodeRef with_rule(const NodeRef& value, std::vector<NodeRef> operands, GradientRule rule);

}  // namespace frit::graph
