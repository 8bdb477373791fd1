#pragma once

#include <cstdint>
#include <iosfwd>
#include <string_view>
#include <type_traits>

#pragma GCC visibility push(default)
namespace frit {

enum class DType : uint8_t {
  Bool,
  Int8,
  Int16,
  Int32,
  Int64,
  UInt8,
  Float16,
  BFloat16,
  Float32,
  Float64,
};

/// Bytes in one element.
int64_t size_of(DType dtype);
/// The name that NumPy and PyTorch use, such as "float32".
std::string_view name_of(DType dtype);
bool is_floating(DType dtype);
/// True for the signed and unsigned integers, and false for bool.
bool is_integer(DType dtype);
/// The dtype in which two tensors meet, by PyTorch's rules.
DType promote_types(DType a, DType b);
std::ostream& operator<<(std::ostream& stream, DType dtype);

/// An IEEE binary16 number as it is stored. Conversion rounds to nearest even.
struct Float16 {
  Float16() = default;
  explicit Float16(float value);
  operator float() const;
  uint16_t bits = 0;
};

/// The upper half of a float32 as it is stored. Conversion rounds to nearest even.
struct BFloat16 {
  BFloat16() = default;
  explicit BFloat16(float value);
  operator float() const;
  uint16_t bits = 0;
};

/// A C++ type that holds the elements of some dtype.
template <typename T>
concept Element = std::is_same_v<T, bool> || std::is_same_v<T, uint8_t> ||
                  (std::is_integral_v<T> && std::is_signed_v<T> && sizeof(T) <= 8) ||
                  std::is_same_v<T, Float16> || std::is_same_v<T, BFloat16> ||
                  std::is_same_v<T, float> || std::is_same_v<T, double>;

template <Element T>
constexpr DType dtype_of() {
  if constexpr (std::is_same_v<T, bool>) {
    return DType::Bool;
  } else if constexpr (std::is_same_v<T, uint8_t>) {
    return DType::UInt8;
  } else if constexpr (std::is_same_v<T, Float16>) {
    return DType::Float16;
  } else if constexpr (std::is_same_v<T, BFloat16>) {
    return DType::BFloat16;
  } else if constexpr (std::is_floating_point_v<T>) {
    return sizeof(T) == 4 ? DType::Float32 : DType::Float64;
  } else if constexpr (sizeof(T) <= 2) {
    return sizeof(T) == 1 ? DType::Int8 : DType::Int16;
  } else {
    return sizeof(T) == 4 ? DType::Int32 : DType::Int64;
  }
}

}  // namespace frit
#pragma GCC visibility pop
