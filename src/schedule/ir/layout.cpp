#include "schedule/ir/layout.h"

#include <algorithm>
#include <ranges>

#include "graph/ir/fail.h"
#include "graph/ir/shape.h"

namespace frit::schedule {

Layout Layout::strided(const Shape& shape, const SymbolicStrides& strides) {
  Layout layout;
  for (int axis = 0; axis < shape.rank(); ++axis) {
    layout.axes.push_back({{shape[axis], strides[axis]}});
  }
  return layout;
}

Layout Layout::dense(const Shape& shape, std::span<const int> order) {
  expect(order.size() == shape.size(), "a layout orders every axis");
  Layout layout;
  layout.axes.resize(shape.size());
  Dim stride = 1;
  for (const int axis : std::views::reverse(order)) {
    layout.axes[axis] = {{shape[axis], stride}};
    stride *= shape[axis];
  }
  return layout;
}

Index Layout::address(std::span<const Index> coordinates) const {
  expect(coordinates.size() == axes.size(), "one coordinate for each axis");
  Index sum(offset);
  for (size_t axis = 0; axis < axes.size(); ++axis) {
    Index rest = coordinates[axis];
    for (size_t digit = axes[axis].size() - 1; digit > 0; --digit) {
      const auto& [extent, stride] = axes[axis][digit];
      sum = sum + rest % extent * stride;
      rest = rest / extent;
    }
    sum = sum + rest * axes[axis][0].stride;
  }
  return sum;
}

Dim Layout::span() const {
  Dim end = offset + 1;
  for (const std::vector<Digit>& digits : axes) {
    for (const auto& [extent, stride] : digits) {
      if (extent == 0) {
        return 0;
      }
      end += provably_at_most(stride, 0) ? Dim(0) : (extent - 1) * stride;
    }
  }
  return end;
}

std::vector<int> Layout::order() const {
  std::vector<int> order = graph::first_axes(static_cast<int>(axes.size()));
  std::ranges::stable_sort(order, std::greater(),
                           [&](int axis) { return std::abs(size_hint(axes[axis].back().stride)); });
  return order;
}

void Layout::split(int axis, const Dim& inner) {
  expect(axes[axis].size() == 1, "only a plain axis is split");
  const auto [extent, stride] = axes[axis][0];
  axes[axis] = {{inner, stride}};
  axes.insert(axes.begin() + axis, std::vector<Digit>{{extent / inner, stride * inner}});
}

std::string format_run(const Dim& extent, const Dim& stride) {
  const auto grouped = [](const Dim& dim) {
    return dim.is_constant() ? to_string(dim) : fmt::format("({})", dim);
  };
  return grouped(extent) + 'x' + grouped(stride);
}

std::string to_string(const Layout& layout) {
  std::vector<std::string> axes;
  for (const std::vector<Layout::Digit>& digits : layout.axes) {
    std::vector<std::string> parts;
    parts.reserve(digits.size());
    for (const auto& [extent, stride] : digits) {
      parts.push_back(format_run(extent, stride));
    }
    axes.push_back(fmt::format("{}", fmt::join(parts, " ")));
  }
  const std::string text = fmt::format("[{}]", fmt::join(axes, ", "));
  return layout.offset == 0 ? text : fmt::format("{} + {}", text, layout.offset);
}

}  // namespace frit::schedule
