#pragma once

#include "runtime/debug/dump.h"
#include "schedule/schedule.h"

namespace frit::runtime {

/// Schedules a graph. Under FRIT_CHECK it verifies what each pass leaves, and under
/// FRIT_DEBUG=passes it dumps what each has changed.
schedule::Schedule run_passes(const graph::Graph& graph, const schedule::Target& target, bool fuse,
                              const Dump* dump = nullptr);

}  // namespace frit::runtime
