/// The named axes of a compiled function, and the sizes that they have in one call.
#pragma once

#include <span>
#include <vector>

#include "frit/compile.h"
#include "runtime/cache/key.h"

namespace frit::api {

class DynamicAxes {
 public:
  explicit DynamicAxes(std::vector<DynamicAxis> axes);

  bool empty() const { return axes_.empty(); }
  /// One for each name. None can be 0: that size is traced as the number that it is, so that ops
  /// can take a first or a last element for granted.
  const std::vector<Dim>& symbols() const { return symbols_; }

 private:
  friend class CallSizes;
  std::vector<DynamicAxis> axes_;
  /// For each axis, the place of its name among the symbols.
  std::vector<int> symbol_places_;
  std::vector<Dim> symbols_;
};

class CallSizes {
 public:
  /// Throws unless the axes exist, lie in their ranges, and agree where their names do. `ends` is
  /// as `TraceCache::call` takes it.
  CallSizes(const DynamicAxes& axes, std::span<const Tensor> tensors, std::span<const size_t> ends);

  /// One for each symbol.
  std::span<const int64_t> values() const { return values_; }
  /// The shape of a tensor as the trace has it.
  Shape traced_shape(size_t tensor) const;
  void add_traced_shape(size_t tensor, runtime::Key& key) const;

 private:
  /// The place of the symbol that stands for an axis, or a negative number.
  int symbol_of(size_t tensor, int axis) const {
    return symbol_places_[first_axes_[tensor] + axis];
  }

  const DynamicAxes& axes_;
  std::span<const Tensor> tensors_;
  runtime::StackMemory<1024> memory_;
  std::pmr::vector<int64_t> values_{&memory_};
  std::pmr::vector<int> first_axes_{&memory_};
  std::pmr::vector<int> symbol_places_{&memory_};
};

}  // namespace frit::api
