#include "reference/estimate.h"

#include <fmt/format.h>

#include <cfloat>
#include <cstring>

namespace frit::test {
namespace {

template <typename T>
T read(const void* address) {
  T value;
  std::memcpy(&value, address, sizeof value);
  return value;
}

template <typename T>
void write(T value, void* address) {
  std::memcpy(address, &value, sizeof value);
}

double step_toward(double value, double direction, DType dtype) {
  return dtype == DType::Float64
             ? std::nextafter(value, direction)
             : std::nextafter(static_cast<float>(value), static_cast<float>(direction));
}

}  // namespace

Estimate whole_number(int64_t value, DType dtype) {
  switch (dtype) {
    case DType::Bool:
      return {.integer = value != 0 ? 1 : 0};
    case DType::Int8:
      return {.integer = static_cast<int8_t>(value)};
    case DType::UInt8:
      return {.integer = static_cast<uint8_t>(value)};
    case DType::Int16:
      return {.integer = static_cast<int16_t>(value)};
    case DType::Int32:
      return {.integer = static_cast<int32_t>(value)};
    default:
      return {.integer = value};
  }
}

double round_to(long double value, DType dtype) {
  switch (dtype) {
    case DType::Float16:
      return Float16(static_cast<float>(value));
    case DType::BFloat16:
      return BFloat16(static_cast<float>(value));
    case DType::Float32:
      return static_cast<float>(value);
    default:
      return static_cast<double>(value);
  }
}

Precision precision_of(DType dtype) {
  return dtype == DType::Float64 ? Precision{DBL_MANT_DIG, DBL_TRUE_MIN, DBL_MAX}
                                 : Precision{FLT_MANT_DIG, FLT_TRUE_MIN, FLT_MAX};
}

Estimate hull(const Estimate& a, const Estimate& b, DType dtype) {
  if (!a.known || !b.known) {
    return unknown();
  }
  if (!is_floating(dtype)) {
    return a.integer == b.integer ? a : unknown();
  }
  if (a.is_nan() != b.is_nan()) {
    return unknown();
  }
  Estimate both =
      interval(precedes(a.low, b.low) ? a.low : b.low, precedes(a.high, b.high) ? b.high : a.high);
  both.rounded_product = a.rounded_product || b.rounded_product;
  return both;
}

Estimate unrounded(const Estimate& x, DType dtype) {
  if (!x.known || !x.rounded_product) {
    return x;
  }
  // A product that overflowed may be any amount beyond the largest float.
  if (std::isinf(x.low) || std::isinf(x.high)) {
    return unknown();
  }
  return interval(step_toward(x.low, -HUGE_VAL, dtype), step_toward(x.high, HUGE_VAL, dtype));
}

Estimate load_element(const void* address, DType dtype) {
  switch (dtype) {
    case DType::Bool:  // not normalized, so that a byte other than 0 or 1 shows
    case DType::UInt8:
      return {.integer = read<uint8_t>(address)};
    case DType::Int8:
      return {.integer = read<int8_t>(address)};
    case DType::Int16:
      return {.integer = read<int16_t>(address)};
    case DType::Int32:
      return {.integer = read<int32_t>(address)};
    case DType::Int64:
      return {.integer = read<int64_t>(address)};
    case DType::Float16:
      return point(read<Float16>(address));
    case DType::BFloat16:
      return point(read<BFloat16>(address));
    case DType::Float32:
      return point(read<float>(address));
    case DType::Float64:
      break;
  }
  return point(read<double>(address));
}

void store_element(const Estimate& x, void* address, DType dtype) {
  switch (dtype) {
    case DType::Float16:
      return write(Float16(static_cast<float>(x.high)), address);
    case DType::BFloat16:
      return write(BFloat16(static_cast<float>(x.high)), address);
    case DType::Float32:
      return write(static_cast<float>(x.high), address);
    case DType::Float64:
      return write(x.high, address);
    default:
      std::memcpy(address, &x.integer, size_of(dtype));  // every target is little-endian
  }
}

bool admits(const Estimate& expected, const Estimate& actual, DType dtype) {
  if (!expected.known) {
    return true;
  }
  if (!is_floating(dtype)) {
    return expected.integer == actual.integer;
  }
  if (expected.is_nan() || actual.is_nan()) {
    return expected.is_nan() && actual.is_nan();
  }
  return !precedes(actual.low, expected.low) && !precedes(expected.high, actual.low);
}

std::string to_string(const Estimate& x, DType dtype) {
  if (!x.known) {
    return "anything";
  }
  if (!is_floating(dtype)) {
    return fmt::to_string(x.integer);
  }
  const auto text = [&](double value) {
    return dtype == DType::Float64 ? fmt::to_string(value)
                                   : fmt::to_string(static_cast<float>(value));
  };
  return precedes(x.low, x.high) ? fmt::format("{} to {}", text(x.low), text(x.high)) : text(x.low);
}

}  // namespace frit::test
