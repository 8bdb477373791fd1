#pragma once

#include <cstdint>

#include "fuzz/graphs/case.h"

namespace frit::test {

/// A valid graph of up to some dozens of primitives, with its inputs and a route to run it by.
Case random_case(uint64_t seed);

}  // namespace frit::test
