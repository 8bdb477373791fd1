/// The JSON records of a report, which viewer/data.js reads.
#pragma once

#include <sys/types.h>

#include <limits>
#include <span>
#include <string>

#include "codegen/executable.h"
#include "schedule/schedule.h"

namespace frit::runtime::report {

/// The runs of one kernel of one program, in nanoseconds. Lock::Report guards the counts.
struct Tally {
  pid_t process = 0;
  int program = 0;
  int kernel = 0;
  int64_t runs = 0;
  int64_t recorded_runs = 0;
  double fastest = std::numeric_limits<double>::infinity();
  double total = 0;
};

/// The clusters, the refusals and the arena. `code_names` has the code record of each launch.
std::string program_record(int program, const schedule::Schedule& schedule,
                           std::span<const codegen::Launch> launches,
                           std::span<const std::string> code_names);

/// A kernel's listings, which takes as long as compiling it for a CPU.
std::string code_record(const std::string& name, const codegen::Launch& launch,
                        const schedule::Target& target);

std::string collectives_record(const std::string& mesh, const std::vector<std::string>& lines);

/// For some kernels of one program. It stands in for the earlier records of those.
std::string times_record(std::span<const Tally> tallies);

}  // namespace frit::runtime::report
