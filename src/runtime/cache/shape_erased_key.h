#pragma once

#include <cstdint>
#include <span>

#include "runtime/cache/key.h"

namespace frit::runtime {

/// Takes what a Key does, and sets the sizes apart: extents, strides and offsets. Its key keeps
/// only what no single program could serve both ways: which sizes are 0, 1 or -1, the signs of the
/// others, and the order and the gaps of strides.
class ShapeErasedKey {
 public:
  ShapeErasedKey() { sizes_.add(1); }

  void add(int64_t word) { key_.add(word); }
  void add(Device device) { key_.add(device); }
  template <typename List>
  void add_list(const List& list) {
    key_.add_list(list);
  }
  void add_sizes(std::span<const Dim> sizes);
  void add_strides(const Shape& shape, const Strides& strides);

  const Key& key() const { return key_; }
  /// A 1, and then the sizes in the order added, but for strides of axes with one element.
  std::span<const int64_t> sizes() const { return sizes_.words(); }

 private:
  Key key_;
  Key sizes_;
};

}  // namespace frit::runtime
