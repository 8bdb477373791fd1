#include "runtime/cache/shape_erased_key.h"

#include <algorithm>

#include "graph/ir/shape.h"

namespace frit::runtime {
namespace {

/// A digit from 1 to 5.
int64_t class_of(int64_t size) { return std::clamp<int64_t>(size, -2, 2) + 3; }

}  // namespace

void ShapeErasedKey::add_sizes(std::span<const Dim> sizes) {
  constexpr uint64_t kBase = 6;
  static_assert(graph::kMaxRank <= 24, "a word holds 24 such digits");
  uint64_t classes = 0;
  for (const Dim& size : sizes) {
    classes = classes * kBase + class_of(size);
    sizes_.add(size);
  }
  key_.add(static_cast<int64_t>(classes));
}

void ShapeErasedKey::add_strides(const Shape& shape, const Strides& strides) {
  for (int axis = 0; axis < shape.rank(); ++axis) {
    if (shape[axis] == 1) {
      continue;
    }
    const int64_t step = std::abs(strides[axis]);
    int64_t inner_axes = 0;
    bool is_dense = false;
    for (int other = 0; other < shape.rank(); ++other) {
      if (const int64_t other_step = std::abs(strides[other]);
          shape[other] != 1 && other_step < step) {
        ++inner_axes;
        is_dense |= other_step * shape[other].value() == step;
      }
    }
    key_.add(class_of(strides[axis]) | inner_axes << 8 | is_dense << 16);
    sizes_.add(strides[axis]);
  }
}

}  // namespace frit::runtime
