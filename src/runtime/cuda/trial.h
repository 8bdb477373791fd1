/// Runs and times the programs of one graph on made-up inputs, on the default stream.
#pragma once

#include <memory>
#include <vector>

#include "graph/ir/graph.h"
#include "runtime/compile/program.h"

namespace frit::runtime::cuda {

class Trial {
 public:
  struct Result {
    double nanoseconds = 0;
    /// For each output, the elements at its two ends.
    std::vector<std::vector<double>> samples;
  };

  /// The graph is static, and has no stores and no empty tensor. The inputs are a few multiples of
  /// a quarter, so that their products have the same sums in any order. With `noise` each float is
  /// off by up to that share.
  Trial(const graph::Graph& graph, Device device, double noise = 0);

  /// It throws for an index out of range.
  Result run(const Program& program) const;

 private:
  void* make_input(DType dtype, int64_t elements, double noise);

  Device device_;
  std::vector<std::shared_ptr<void>> memory_;
  std::vector<void*> inputs_;
  std::vector<void*> outputs_;
};

/// The greatest share of an output's elements that are far apart.
double share_of_outliers(const Trial::Result& a, const Trial::Result& b);

}  // namespace frit::runtime::cuda
