/// Runs collectives on the engine that suits a mesh: NCCL between GPUs, MPI between the CPUs of
/// processes, and plain copies between those of one.
#pragma once

#include <span>
#include <vector>

#include "graph/sharding/collective.h"

namespace frit::runtime {

struct Exchange {
  /// With constant sizes.
  graph::Collective collective;
  /// The memory of each member in this process. An all-reduce has only sources.
  std::vector<std::byte*> sources;
  std::vector<std::byte*> results;
};

/// Ranks must have agreed on the exchanges (mpi.h). On GPUs they are queued on the default streams.
void run_exchanges(const graph::Members& members, std::span<const Exchange> exchanges, int threads);

}  // namespace frit::runtime
