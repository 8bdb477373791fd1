/// The strides of a compiled function's arguments, in a form that holds as their sizes change.
///
///   [S, T] with strides [1, 7], where S is 7    ->   [1, S]
///   [S, 64] with strides [192, 1]               ->   [a symbol of its own, 1]
#pragma once

#include <cstdint>
#include <memory_resource>
#include <span>
#include <vector>

#include "frit/tensor.h"
#include "graph/ir/graph.h"

namespace frit::api {

class StridePattern {
 public:
  /// Sets the strides of the graph's first inputs, for which the tensors are arguments, and appends
  /// the symbols that they need to the graph's.
  StridePattern(std::span<const Tensor> tensors, std::span<const Shape> traced_shapes,
                graph::Graph& graph);

  /// Whether tensors of the same traced shapes follow it. It appends a value for each symbol.
  bool match(std::span<const Tensor> tensors, std::pmr::vector<int64_t>& values) const;

 private:
  enum class Magnitude : uint8_t {
    One,
    /// It steps over exactly what the axis of the rule before it spans.
    Dense,
    /// Anything above one.
    Free,
  };
  struct Rule {
    int axis = 0;
    /// 0 for a broadcast axis.
    int sign = 1;
    Magnitude magnitude = Magnitude::Dense;
  };

  static std::vector<Rule> rules_for(const Tensor& tensor, const Shape& traced_shape);

  /// For each tensor, innermost axis first.
  std::vector<std::vector<Rule>> rules_;
};

}  // namespace frit::api
