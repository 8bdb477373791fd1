/// Rewrites that leave every result the same, bit for bit. So x * 0, x + 0 and x - x stay.
#pragma once

#include <functional>
#include <unordered_map>

#include "graph/ir/graph.h"

namespace frit::graph {

/// Appends instructions to a graph, folding constants and sharing equal ones as it goes.
class GraphWriter {
 public:
  const Instruction& operator[](int position) const { return graph_[position]; }
  /// Returns the position of an instruction with the same value.
  int add(Instruction instruction);

  // These take their device and origin from the instruction that is being rewritten.
  int add(Op op, DType dtype, Shape shape, std::vector<int> operands, Attributes attributes = {});
  int constant(const Scalar& value, DType dtype);
  int size(const Dim& dim);
  int elementwise(Op op, std::vector<int> operands);
  int cast(int operand, DType dtype);

 private:
  friend Graph rewrite(const Graph&, const std::function<int(GraphWriter&, Instruction)>&);
  int fold(const Instruction& instruction);
  int broadcast(int operand, const Shape& shape);

  Graph graph_;
  const Instruction* current_ = nullptr;
  std::unordered_multimap<size_t, int> by_hash_;
};

/// Gives `rule` each instruction, with its operands already rewritten, and takes the position that
/// it returns as the replacement. Then drops what no output or store needs.
Graph rewrite(const Graph& graph, const std::function<int(GraphWriter&, Instruction)>& rule);

/// Common subexpressions, constant folding and dead code.
///
///   a = x * (2 - 1);  b = exp(a);  c = exp(x);  unused = -x;  b + c   ->   b = exp(x);  b + b
Graph simplify(const Graph& graph);

/// With only the instructions at these positions, in this order.
Graph rearranged(Graph graph, const std::vector<int>& positions);

}  // namespace frit::graph
