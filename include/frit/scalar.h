#pragma once

#include <concepts>
#include <cstdint>
#include <variant>

#include "frit/dim.h"
#include "frit/dtype.h"

namespace FRIT_API frit {

/// A C++ number given to an op. As in PyTorch, only its category (bool, integer or floating)
/// takes part in promotion: a float16 tensor times 0.5 stays float16.
class Scalar {
 public:
  Scalar(bool value) : value_(value) {}
  template <std::integral Integer>
  Scalar(Integer value) : value_(static_cast<int64_t>(value)) {}
  template <std::floating_point Floating>
  Scalar(Floating value) : value_(static_cast<double>(value)) {}
  Scalar(Float16 value) : value_(static_cast<double>(value)) {}
  Scalar(BFloat16 value) : value_(static_cast<double>(value)) {}
  Scalar(const Dim& value) : value_(value.value()) {}
  /// Keeps a pointer, such as a string literal, from passing as a bool.
  Scalar(const void*) = delete;

  bool is_bool() const { return std::holds_alternative<bool>(value_); }
  bool is_integer() const { return std::holds_alternative<int64_t>(value_); }
  bool is_floating() const { return std::holds_alternative<double>(value_); }

  /// The value as `static_cast` converts it.
  template <typename T>
  T to() const {
    return std::visit([](auto value) { return static_cast<T>(value); }, value_);
  }

 private:
  std::variant<bool, int64_t, double> value_;
};

}  // namespace frit
