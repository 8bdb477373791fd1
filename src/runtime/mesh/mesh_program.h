/// A graph on a mesh. How its inputs lie is known only when it runs, so that is when it is
/// compiled.
#pragma once

#include <memory>
#include <span>

#include "runtime/cache/lru_cache.h"
#include "runtime/compile/folding.h"
#include "runtime/exec/run.h"
#include "runtime/mesh/plan.h"

namespace frit::runtime {

class MeshProgram {
 public:
  /// For `compile_parts`.
  static Parts parts_for(const graph::Graph& graph, const Options& options);
  MeshProgram(graph::Graph graph, const Options& options);

  /// An input is the address of its Shards, or of a scalar that passes by value. A bad index spoils
  /// the outputs that depend on any checked index, and another failure spoils all, on every rank.
  std::vector<BadIndex> run(const Program& program, std::span<void* const> inputs,
                            std::span<graph::Buffer> outputs) const;

 private:
  std::shared_ptr<const Plan> plan_for(std::span<const int64_t> sizes,
                                       std::span<void* const> inputs) const;

  graph::Graph graph_;
  Options options_;
  /// Of each input, as the graph has it.
  std::vector<Shape> shapes_;
  mutable LruCache<std::shared_ptr<const Plan>> plans_;
  mutable Foldings foldings_;
};

/// For a graph with these inputs, of which copies to the mesh may still be pending.
std::string explain_on_mesh(const graph::Graph& graph, std::span<graph::Node* const> inputs,
                            const Options& options);

}  // namespace frit::runtime
