#pragma once

#include <cstdint>
#include <span>
#include <string_view>
#include <vector>

#include "graph/ir/node.h"
#include "runtime/memory/stack_memory.h"

namespace frit::runtime {

/// A cache key, built word by word. A list carries its length, so that no two keys read alike.
class Key {
 public:
  Key() { words_.reserve(kUsualWords); }

  void add(int64_t word) { words_.push_back(word); }
  void add(Device device) { add(int64_t{device.ordinal} << 8 | static_cast<int64_t>(device.kind)); }

  template <typename List>
  void add_list(const List& list) {
    add(std::ssize(list));
    for (const auto& element : list) {
      add(static_cast<int64_t>(element));
    }
  }

  void add_sizes(std::span<const Dim> sizes) { add_list(sizes); }

  /// The stride of an axis with one element locates nothing, so it is left out.
  void add_strides(const Shape& shape, const Strides& strides) {
    for (int axis = 0; axis < shape.rank(); ++axis) {
      if (shape[axis] != 1) {
        add(strides[axis]);
      }
    }
  }

  std::span<const int64_t> words() const { return words_; }
  std::string_view bytes() const {
    return {reinterpret_cast<const char*>(words_.data()), words_.size() * sizeof(int64_t)};
  }

 private:
  static constexpr size_t kUsualWords = 256;

  StackMemory<kUsualWords * sizeof(int64_t)> memory_;
  std::pmr::vector<int64_t> words_{&memory_};
};

}  // namespace frit::runtime
