/// The sort that kernels call.
#pragma once

#include <cstdint>

namespace frit::runtime {

/// `work` has `count` keys, and room for twice as many more. For each rank from `first` to before
/// `end`, the key at that place gives way to the position of the key of that rank. It is stable.
void sort_keys(int64_t* work, int64_t count, int64_t first, int64_t end);

}  // namespace frit::runtime
