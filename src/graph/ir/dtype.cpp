#include "graph/ir/dtype.h"

#include <array>
#include <bit>
#include <cmath>
#include <limits>
#include <ostream>

#include "graph/ir/fail.h"

namespace frit {
namespace {

struct DTypeInfo {
  std::string_view name;
  int64_t size;
};

constexpr std::array<DTypeInfo, 10> kDTypes{{{"bool", 1},
                                             {"int8", 1},
                                             {"int16", 2},
                                             {"int32", 4},
                                             {"int64", 8},
                                             {"uint8", 1},
                                             {"float16", 2},
                                             {"bfloat16", 2},
                                             {"float32", 4},
                                             {"float64", 8}}};

const DTypeInfo& info(DType dtype) {
  const auto position = static_cast<size_t>(dtype);
  if (position >= kDTypes.size()) {
    fail("{} is not the number of a dtype", position);
  }
  return kDTypes[position];
}

int category(DType dtype) { return is_floating(dtype) ? 2 : static_cast<int>(is_integer(dtype)); }

}  // namespace

int64_t size_of(DType dtype) { return info(dtype).size; }
std::string_view name_of(DType dtype) { return info(dtype).name; }
bool is_floating(DType dtype) { return dtype >= DType::Float16 && dtype <= DType::Float64; }
bool is_integer(DType dtype) { return dtype >= DType::Int8 && dtype <= DType::UInt8; }
std::ostream& operator<<(std::ostream& stream, DType dtype) { return stream << name_of(dtype); }

DType promote_types(DType a, DType b) {
  if (a == b) {
    return a;
  }
  if (category(a) != category(b)) {
    return category(a) > category(b) ? a : b;
  }
  if (size_of(a) != size_of(b)) {
    return size_of(a) > size_of(b) ? a : b;
  }
  return is_floating(a) ? DType::Float32 : DType::Int16;  // the next size up holds both
}

Float16::Float16(float value) {
  const auto sign = static_cast<uint16_t>(std::signbit(value) ? 0x8000 : 0);
  const float magnitude = std::fabs(value);
  if (std::isnan(value)) {
    bits = sign | 0x7e00;
  } else if (magnitude >= 65520.0f) {
    bits = sign | 0x7c00;
  } else {
    // Counted in units of its last place, a normal significand lies in [1024, 2048], and its
    // leading one adds the last step to the exponent field.
    const int exponent = magnitude < 0x1p-14f ? -14 : std::ilogb(magnitude);
    const auto units = static_cast<int>(std::nearbyint(std::ldexp(magnitude, 10 - exponent)));
    bits = sign | static_cast<uint16_t>(((exponent + 14) << 10) + units);
  }
}

Float16::operator float() const {
  const int exponent = (bits >> 10) & 31;
  const int fraction = bits & 1023;
  float magnitude = std::ldexp(static_cast<float>(exponent == 0 ? fraction : fraction + 1024),
                               std::max(exponent, 1) - 25);
  if (exponent == 31) {
    magnitude = fraction == 0 ? INFINITY : NAN;
  }
  return (bits & 0x8000) != 0 ? -magnitude : magnitude;
}

BFloat16::BFloat16(float value) {
  const auto word = std::bit_cast<uint32_t>(value);
  bits = std::isnan(value) ? 0x7fc0 : (word + 0x7fff + ((word >> 16) & 1)) >> 16;
}

BFloat16::operator float() const { return std::bit_cast<float>(uint32_t{bits} << 16); }

namespace graph {
namespace {

/// Truncates toward zero. NaN and values that do not fit give the lowest value, as on x86.
template <typename Integer>
int64_t truncate(double value) {
  constexpr auto kLowest = std::numeric_limits<Integer>::lowest();
  const double whole = std::trunc(value);
  const auto limit = -static_cast<double>(kLowest);
  return whole >= -limit && whole < limit ? static_cast<Integer>(whole) : kLowest;
}

}  // namespace

DType integer_of_same_size(DType dtype) {
  constexpr std::array kBySize{DType::Int8, DType::Int16, DType::Int32, DType::Int64};
  return kBySize[std::countr_zero(static_cast<uint64_t>(size_of(dtype)))];
}

Bits to_bits(const Scalar& value, DType dtype) {
  switch (dtype) {
    case DType::Bool:
      return value.to<bool>() ? 1 : 0;
    case DType::Float16:
      return Float16(value.to<float>()).bits;
    case DType::BFloat16:
      return BFloat16(value.to<float>()).bits;
    case DType::Float32:
      return std::bit_cast<uint32_t>(value.to<float>());
    case DType::Float64:
      return std::bit_cast<uint64_t>(value.to<double>());
    default:
      break;
  }
  int64_t whole = 0;
  if (!value.is_floating()) {
    whole = value.to<int64_t>();
  } else if (dtype == DType::Int64) {
    whole = truncate<int64_t>(value.to<double>());
  } else {
    whole = truncate<int32_t>(value.to<double>());
  }
  return static_cast<Bits>(whole) & (~Bits{0} >> (64 - 8 * size_of(dtype)));
}

Scalar from_bits(Bits bits, DType dtype) {
  switch (dtype) {
    case DType::Bool:
      return bits != 0;
    case DType::UInt8:
      return bits;
    case DType::Float16:
      return std::bit_cast<Float16>(static_cast<uint16_t>(bits));
    case DType::BFloat16:
      return std::bit_cast<BFloat16>(static_cast<uint16_t>(bits));
    case DType::Float32:
      return std::bit_cast<float>(static_cast<uint32_t>(bits));
    case DType::Float64:
      return std::bit_cast<double>(bits);
    default:
      const int64_t spare = 64 - 8 * size_of(dtype);
      return static_cast<int64_t>(bits << spare) >> spare;
  }
}

std::string format_bits(Bits bits, DType dtype) {
  const Scalar value = from_bits(bits, dtype);
  if (!is_floating(dtype)) {
    return fmt::to_string(value.to<int64_t>());
  }
  return dtype == DType::Float64 ? fmt::to_string(value.to<double>())
                                 : fmt::to_string(value.to<float>());
}

Scalar highest_value(DType dtype) {
  if (is_floating(dtype)) {
    return std::numeric_limits<double>::infinity();
  }
  if (is_signed_integer(dtype)) {
    return std::numeric_limits<int64_t>::max() >> (64 - 8 * size_of(dtype));
  }
  return dtype == DType::Bool ? 1 : 255;
}

Scalar lowest_value(DType dtype) {
  if (is_floating(dtype)) {
    return -std::numeric_limits<double>::infinity();
  }
  return is_signed_integer(dtype) ? -highest_value(dtype).to<int64_t>() - 1 : 0;
}

}  // namespace graph
}  // namespace frit
