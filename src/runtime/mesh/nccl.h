/// Collectives between GPUs, through NCCL, which is loaded when the first one runs.
#pragma once

#include <span>

#include "runtime/mesh/collectives.h"

namespace frit::runtime::nccl {

/// Queues them on the default streams as one group, in which NCCL joins the small ones.
void run(const graph::Members& members, std::span<const Exchange> exchanges);

}  // namespace frit::runtime::nccl
