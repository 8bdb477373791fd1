#pragma once

#include <initializer_list>
#include <optional>
#include <type_traits>
#include <vector>

#pragma GCC visibility push(default)
namespace frit {

/// A parameter that takes one axis (`-1`), several (`{0, 2}`) or all of them (`{}`). A negative
/// axis counts from the last. An empty vector names no axis.
class Axes {
 public:
  Axes() = default;
  Axes(int axis) : named_(std::in_place, 1, axis) {}
  Axes(std::initializer_list<int> axes) : named_(axes) {}
  Axes(const std::vector<int>& axes) : named_(axes) {}
  /// Keeps a misplaced `keepdims` or exponent from passing as an axis.
  template <typename T>
    requires std::is_same_v<T, bool> || std::is_floating_point_v<T>
  Axes(T) = delete;

  /// No value stands for all axes.
  const std::optional<std::vector<int>>& named() const { return named_; }

 private:
  std::optional<std::vector<int>> named_;
};

}  // namespace frit
#pragma GCC visibility pop
