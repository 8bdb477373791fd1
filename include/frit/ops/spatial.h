#pragma once

#include <cstdint>
#include <initializer_list>
#include <utility>
#include <vector>

#include "frit/dim.h"

#pragma GCC visibility push(default)
namespace frit {

/// A setting of a convolution or a pooling: one number for all spatial axes, as in `2`, or one for
/// each, as in `{2, 1}`.
struct Spatial {
  Spatial() = default;
  template <std::convertible_to<Dim> Integer>
  Spatial(const Integer& value) : values{Dim(value)} {}
  Spatial(std::initializer_list<Dim> each) : values(each) {}
  Spatial(Shape each) : values(std::move(each)) {}
  Spatial(const std::vector<int64_t>& each) : values(each) {}

  Shape values;
};

}  // namespace frit
#pragma GCC visibility pop
