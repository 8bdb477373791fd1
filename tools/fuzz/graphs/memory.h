#pragma once

#include <string>

#include "fuzz/graphs/case.h"

namespace frit::test {

/// Compares a program's arena with the most that evaluating op by op would hold, at sizes where
/// that is many megabytes. The program has those sizes as numbers or as symbols, and never runs.
std::string excess_of_memory(const Case& given);

}  // namespace frit::test
