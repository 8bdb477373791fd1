/// 16-bit floats, rounded to the nearest with ties to even. Every NaN becomes 0x7fff, as on a GPU.
#pragma once

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstdint>

namespace frit::simulator {

inline float from_float16(uint16_t bits) {
  const int exponent = bits >> 10 & 31;
  const auto fraction = static_cast<float>(bits & 1023);
  const float size = exponent == 31  ? (fraction == 0 ? INFINITY : NAN)
                     : exponent == 0 ? std::ldexp(fraction, -24)
                                     : std::ldexp(1024 + fraction, exponent - 25);
  return bits >> 15 != 0 ? -size : size;
}

inline uint16_t to_float16(float value) {
  if (std::isnan(value)) {
    return 0x7fff;
  }
  const float size = std::min(std::fabs(value), 65536.0F);
  const int exponent = std::max(std::ilogb(size), -14);
  const auto steps = static_cast<int>(std::nearbyint(std::ldexp(size, 10 - exponent)));
  return (std::signbit(value) ? 0x8000 : 0) + ((exponent + 14) << 10) + steps;
}

inline float from_bfloat16(uint16_t bits) { return std::bit_cast<float>(uint32_t{bits} << 16); }

inline uint16_t to_bfloat16(float value) {
  const auto bits = std::bit_cast<uint32_t>(value);
  return std::isnan(value) ? 0x7fff : (bits + 0x7fff + (bits >> 16 & 1)) >> 16;
}

/// Ties go away from zero.
inline float rounded_to_tf32(float value) {
  return std::isnan(value)
             ? NAN
             : std::bit_cast<float>((std::bit_cast<uint32_t>(value) + 0x1000) & 0xffffe000);
}

}  // namespace frit::simulator
