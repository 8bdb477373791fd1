/// Measures which candidate (schedule/target.h) is fastest for each large product of a program.
///
/// The unit is a cluster that the tensor cores would run, with its prologue and its epilogue. It is
/// compiled as a graph of its own for each candidate, so the library pays for the kernels that it
/// leaves unfused. The disk cache keeps the choice.
#pragma once

#include <map>

#include "runtime/support/settings.h"
#include "schedule/schedule.h"

namespace frit::runtime::cuda {

/// For `Gpu::measured`, with only what beats the usual candidate. `usual` is the schedule of
/// `graph`. It measures nothing for symbolic sizes, in deterministic mode or during a capture, and
/// stops after a few seconds. It throws if two candidates disagree.
std::map<int, schedule::Candidate> measure_candidates(const graph::Graph& graph,
                                                      const schedule::Schedule& usual,
                                                      const Options& options,
                                                      const std::function<void()>& interrupt);

}  // namespace frit::runtime::cuda
