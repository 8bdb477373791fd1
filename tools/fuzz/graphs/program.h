/// Runs a case as a `Program`, in memory that shows any write that should not happen.
#pragma once

#include "frit/program.h"
#include "fuzz/graphs/case.h"

namespace frit::test {

Program program_of(const Case& test, const Shape& symbols = {});

/// The memory of each result. A run that raises must have stored nothing.
std::vector<graph::NodeRef> run_program(const Program& program, const Case& test,
                                        std::span<const int64_t> sizes = {});

}  // namespace frit::test
