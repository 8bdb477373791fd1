/// Writing files of tensors, whatever their format.
#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>

#include "frit/tensor.h"

namespace frit::api {

/// Replaces the file with the header and then each tensor's elements, or else leaves no trace. If
/// ranks share a tensor, all call this, the first writes, and all return or throw once it has.
void write_file(std::string_view op, const std::string& path, std::string_view header,
                std::span<const Tensor> tensors);

inline std::string little_endian(uint64_t value, size_t size) {
  return {reinterpret_cast<const char*>(&value), size};
}

/// How many spaces make a header end where the data that follows it is aligned for vector loads.
inline size_t header_padding(size_t header_end) {
  constexpr size_t kAlignment = 64;
  return (kAlignment - header_end % kAlignment) % kAlignment;
}

}  // namespace frit::api
