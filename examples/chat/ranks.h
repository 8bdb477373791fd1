/// Under mpirun every rank runs the whole program, and each holds a part of the weights.
#pragma once

#include <vector>

#include <frit/frit.h>

#include "checkpoint.h"

namespace chat {

/// Puts the weights of the layers and of the output on the mesh. A member gets whole heads, so each
/// half of a layer takes one all-reduce.
Checkpoint split_over(const frit::Mesh& mesh, Checkpoint model);

/// What the first rank gives, since only that one has the user's input and random seed.
template <typename Number>
std::vector<Number> from_first_rank(const frit::Mesh& mesh, const std::vector<Number>& own) {
  if (mesh.size() == 1) {
    return own;
  }
  const frit::Tensor part = frit::tensor(mesh.rank() == 0 ? own : std::vector<Number>());
  return frit::from_shards({part}, mesh, 0).template to_vector<Number>();
}

}  // namespace chat
