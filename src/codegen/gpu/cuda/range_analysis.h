#pragma once

#include <cstdint>
#include <vector>

#include "codegen/ir/ir.h"

namespace frit::codegen::cuda {

/// What holds for every lane of an integer, whenever it is computed.
struct Facts {
  int64_t low = INT64_MIN;
  int64_t high = INT64_MAX;
  /// So many of its lowest bits are zero.
  int zeros = 0;

  /// A GPU takes two instructions or more for each 64-bit operation.
  bool fits_32_bits() const { return low > INT32_MIN && high <= INT32_MAX; }
};

/// For each instruction. A loop's counter includes the value at which it stops.
std::vector<Facts> facts_of(const Kernel& kernel);

}  // namespace frit::codegen::cuda
