#pragma once

#include <cstddef>
#include <memory>

#include "frit/tensor.h"
#include "graph/ir/node.h"
#include "reference/estimate.h"

namespace frit::test {

/// Where an array lies between two pages that cannot be touched.
enum class Alignment : uint8_t { AgainstEnd, AgainstStart, Odd };

/// Strided elements in a mapping of their own. Bytes that no element covers hold a known pattern.
class HostArray {
 public:
  HostArray(DType dtype, Shape shape, Strides strides, Alignment alignment);

  /// The first element.
  std::byte* data() const { return buffer_.data; }
  const Strides& strides() const { return buffer_.strides; }
  /// Sets the elements in row-major order.
  void fill(const Estimates& values);
  /// From now on a write crashes.
  void freeze();
  bool gaps_are_untouched() const;

  /// A node that reads this memory, keeps it alive and does not own it.
  graph::NodeRef node() const;

 private:
  DType dtype_;
  Shape shape_;
  graph::Buffer buffer_;
  std::byte* pages_ = nullptr;
  size_t bytes_ = 0;
};

}  // namespace frit::test
