#pragma once

#include "codegen/kernel/frame.h"

namespace frit::codegen {

/// Writes a cluster's kernel: for each of its tasks, each tile, and in it each member's region.
void emit_cluster(Frame& frame, const schedule::Cluster& cluster);

}  // namespace frit::codegen
