#pragma once

#include <cstdint>
#include <vector>

#include "frit/dim.h"

namespace frit::test {

/// `first` + dot(index, `strides`) for each index of `shape`, in row-major order.
inline std::vector<int64_t> offsets_of(const Shape& shape, const Strides& strides,
                                       int64_t first = 0) {
  if (shape.numel() == 0) {
    return {};
  }
  std::vector<int64_t> offsets{first};
  for (int axis = 0; axis < shape.rank(); ++axis) {
    const int64_t extent = shape[axis];
    std::vector<int64_t> longer;
    longer.reserve(offsets.size() * extent);
    for (const int64_t offset : offsets) {
      for (int64_t position = 0; position < extent; ++position) {
        longer.push_back(offset + position * strides[axis]);
      }
    }
    offsets = std::move(longer);
  }
  return offsets;
}

}  // namespace frit::test
