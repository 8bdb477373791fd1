#pragma once

#include <functional>

#include "fuzz/graphs/case.h"

namespace frit::test {

/// Drops results, cuts off and skips nodes, and plains the settings for as long as the case fails.
Case shrink(Case test, const std::function<bool(const Case&)>& fails);

}  // namespace frit::test
