#pragma once

#include <concepts>
#include <cstdint>
#include <variant>

#include "frit/dim.h"
#include "frit/dtype.h"

#pragma GCC visibility push(default)
namespace frit {

/// A C++ number or a size given to an op. As in PyTorch, only its category (bool, integer or
/// floating) takes part in promotion: a float16 tensor times 0.5 stays float16.
class Scalar {
 public:
  Scalar(bool value) : value_(value) {}
  template <std::integral Integer>
  Scalar(Integer value) : value_(static_cast<int64_t>(value)) {}
  template <std::floating_point Floating>
  Scalar(Floating value) : value_(static_cast<double>(value)) {}
  Scalar(Float16 value) : value_(static_cast<double>(value)) {}
  Scalar(BFloat16 value) : value_(static_cast<double>(value)) {}
  Scalar(const Dim& value) : value_(value.is_constant() ? Value(value.value()) : Value(value)) {}
  /// Keeps a pointer, such as a string literal, from passing as a bool.
  Scalar(const void*) = delete;

  bool is_bool() const { return std::holds_alternative<bool>(value_); }
  bool is_integer() const { return !is_bool() && !is_floating(); }
  bool is_floating() const { return std::holds_alternative<double>(value_); }
  /// The size, if it is one that has no value until a program runs. Otherwise null.
  const Dim* symbolic() const { return std::get_if<Dim>(&value_); }

  /// The value as `static_cast` converts it. A symbolic size throws.
  template <typename T>
  T to() const {
    return std::visit([](const auto& value) { return static_cast<T>(value); }, value_);
  }

 private:
  using Value = std::variant<bool, int64_t, double, Dim>;
  Value value_;
};

}  // namespace frit
#pragma GCC visibility pop
