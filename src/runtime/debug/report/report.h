/// FRIT_DEBUG=report: one HTML page for the process, which shows each program that it builds.
///
/// The page is the viewer in viewer/, followed by records that are only ever appended. So it is
/// whole at every moment, and nothing is left to do when the process exits or is killed.
#pragma once

#include <span>

#include "runtime/compile/program.h"
#include "schedule/schedule.h"

namespace frit::runtime::report {

/// Adds a program, and gives the `code` of each launch a tally. It throws if the page cannot be
/// created.
void add_program(const schedule::Schedule& schedule, std::span<const codegen::Launch> launches,
                 std::span<MachineCode> code);

/// Lists the collectives of a graph on a mesh, whose members' programs have been added.
void add_collectives(const std::string& mesh, const std::vector<std::string>& lines);

/// Counts one run of some launches of one program.
void add_times(std::span<const Launch> launches, std::span<const double> nanoseconds);

}  // namespace frit::runtime::report
