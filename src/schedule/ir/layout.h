#pragma once

#include <span>
#include <string>
#include <vector>

#include "schedule/ir/index.h"

namespace frit::schedule {

/// Where each element of a slot or a tile lies. An axis is a list of digits, the most significant
/// first, so one type holds plain strides and blocks alike:
///
///   [64, 10] row-major:             {{64, 10}}           {{10, 1}}
///   the first axis in blocks of 8:  {{8, 80}, {8, 1}}    {{10, 8}}
struct Layout {
  struct Digit {
    Dim extent;
    Dim stride;
    friend bool operator==(const Digit&, const Digit&) = default;
  };

  std::vector<std::vector<Digit>> axes;
  Dim offset = 0;

  static Layout strided(const Shape& shape, const SymbolicStrides& strides);
  /// No gaps, with the axes nested as `order` lists them, outermost first.
  static Layout dense(const Shape& shape, std::span<const int> order);

  /// In elements.
  Index address(std::span<const Index> coordinates) const;
  /// One more than the highest address. A stride that may be positive is taken to be.
  Dim span() const;
  /// The axes by falling stride.
  std::vector<int> order() const;
  /// Turns a plain axis into two, the inner with `inner` positions. No element moves.
  void split(int axis, const Dim& inner);

  friend bool operator==(const Layout&, const Layout&) = default;
};

/// Such as "8x80", or "(B*S)x768".
std::string format_run(const Dim& extent, const Dim& stride);
/// Such as "[8x80 8x1, 10x8]".
std::string to_string(const Layout& layout);

}  // namespace frit::schedule
