/// Runs a case that was generated for the CPU on a mesh, with random placements.
#pragma once

#include <vector>

#include "frit/mesh.h"
#include "fuzz/graphs/case.h"

namespace frit::test {

/// The ranks under mpirun, the first two GPUs if a GPU is the default, and else two to four CPUs.
Mesh mesh_for(const Case& test);

/// The tensor on the mesh: whole, split evenly, or joined from shards of any sizes.
Tensor placed_at_random(const Tensor& x, const Mesh& mesh, uint64_t seed);

/// A copy of the node over these operands, on the mesh. Now and then it is sharded anew.
graph::NodeRef on_mesh(const graph::Node& node, const std::vector<graph::NodeRef>& operands,
                       const Mesh& mesh, bool aliases_views, uint64_t seed);

/// The results, and the gradient of each floating argument with the results as cotangents.
std::vector<Tensor> with_gradients(
    std::vector<Tensor> arguments,
    const std::function<std::vector<Tensor>(std::vector<Tensor>)>& apply);

}  // namespace frit::test
