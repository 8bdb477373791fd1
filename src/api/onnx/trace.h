/// Applies the nodes of a graph to placeholders, up to the end or to a question.
#pragma once

#include "api/onnx/call.h"

namespace frit::api::onnx {

/// Where a trace stands. It can be copied, to go on in several ways.
struct Progress {
  size_t next = 0;
  /// Those that are no constants and that a later node reads.
  std::map<int, Value> values = {};
  /// What the next node has asked for so far.
  std::vector<Values> answers = {};
  /// Whether ops get numbers in place of symbols.
  bool pins_sizes = false;
};

class Tracer {
 public:
  Tracer(Graph graph, std::shared_ptr<const Context> context);

  const Graph& graph() const { return graph_; }
  const OnnxOptions& options() const { return context_->options; }

  /// At the end of the graph the question has no answer, and its operands are the outputs.
  Question advance(Progress& progress, Guards& guards) const;

 private:
  Values values_of(const std::vector<int>& numbers, const Progress& progress) const;
  /// Returns how many nodes to skip.
  size_t apply(const Node& node, Progress& progress, Guards& guards) const;

  Graph graph_;
  std::shared_ptr<const Context> context_;
  /// For each node, the values that nothing after it reads.
  std::vector<std::vector<int>> spent_;
};

}  // namespace frit::api::onnx
