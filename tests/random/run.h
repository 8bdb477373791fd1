#pragma once

#include <string>

#include "random/case.h"

namespace frit::test {

/// These run a case, and describe what is wrong with its results, if anything is.
using Check = std::string (*)(const Case& test);

std::string difference_from_reference(const Case& test);
/// The results on one thread and on several must be the same to the bit.
std::string difference_between_thread_counts(const Case& test);

}  // namespace frit::test
