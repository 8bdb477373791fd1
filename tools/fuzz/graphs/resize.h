/// Turns a random graph into one that is valid for any sizes, zero among them.
///
/// Some extents of the inputs are replaced, and each op is built anew around that: runs and windows
/// keep within their axes, indices wrap, and a result that no longer fits its readers is padded or
/// cropped. The sizes may be symbols or numbers, and both give graphs that mean the same.
#pragma once

#include <optional>
#include <vector>

#include "fuzz/graphs/case.h"

namespace frit::test {

/// Without the resizable extents that no input has, as shrinking may have dropped the last.
Case with_extents_in_use(Case test);

/// The case with `sizes[i]` in place of the extent `test.resizable[i]`. Its inputs keep their old
/// memory, which no longer fits them.
Case resized(const Case& test, const std::vector<Dim>& sizes);

/// The same for numbers, with the old values repeated to fill new memory of the same striding.
/// Nothing if the reference evaluator would take too long over it.
std::optional<Case> instance_of(const Case& test, const std::vector<int64_t>& sizes);

/// First its own sizes, and then others: 0, 1, and those around vectors, tiles and threads' shares.
std::vector<std::vector<int64_t>> sizes_to_try(const Case& test);

/// How a generated input lies in memory.
Striding striding_of(const graph::Node& memory);

}  // namespace frit::test
