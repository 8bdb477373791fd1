/// FRIT_DEBUG=time: a line for each kernel that runs, and at exit the totals by source line.
#pragma once

#include <span>
#include <string>

#include "runtime/compile/program.h"

namespace frit::runtime {

/// Gives the times of one run to `time` and to `report`, as far as FRIT_DEBUG asks for them.
void show_times(std::span<const Launch> launches, std::span<const double> nanoseconds);

/// One call of an op that a front end has left to its framework.
void show_fallback_time(const std::string& op, const std::string& source, double nanoseconds);

}  // namespace frit::runtime
