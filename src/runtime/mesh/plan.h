/// A graph on a mesh, compiled for the way in which its inputs lie.
#pragma once

#include <span>
#include <string>

#include "graph/sharding/partition.h"
#include "graph/symbolic/evaluator.h"
#include "runtime/compile/program.h"

namespace frit::runtime {

struct Plan {
  /// Without its graphs.
  graph::Partition partition;
  /// For each phase, one for each member in this process. A phase of collectives alone has none.
  std::vector<std::vector<Program>> programs;
  /// Otherwise every member does the same, and one rank may run it alone.
  bool has_split = false;
  std::vector<Dim> symbols;
  /// Those of `for_each_size`, for all collectives and then all results.
  graph::SizeEvaluator sizes;
};

/// Visits the shape and the bounds of a collective or a result.
template <typename Visit, typename... Shardings>
void for_each_size(Visit&& visit, Shape& shape, Shardings&... shardings) {
  for (Shape* dims : {&shape, &shardings.bounds...}) {
    std::ranges::for_each(*dims, visit);
  }
}

/// How one input lies. A scalar of the host's has no parts.
struct PlannedInput {
  struct Part {
    /// Empty if it is row-major.
    Strides strides;
    bool donated = false;
  };
  graph::Sharding sharding;
  std::vector<Part> parts = {};
};

/// What ranks that run the graph with these sizes must have in common, however each has compiled
/// it.
std::string statement_of(const graph::Graph& graph, std::span<const int64_t> sizes);

Plan make_plan(const graph::Graph& graph, std::span<const PlannedInput> inputs,
               const Options& options);
/// Each phase's collectives, and the clusters of the first member in this process.
std::string explain_plan(const graph::Graph& graph, std::span<const PlannedInput> inputs,
                         const Options& options);

}  // namespace frit::runtime
