#pragma once

#include <cstdint>
#include <iosfwd>
#include <string>

#include "frit/export.h"

namespace FRIT_API frit {

enum class DeviceKind : uint8_t { Cpu, Cuda };

/// Where a tensor lives. Only the CPU runs kernels; evaluating on another device throws.
struct Device {
  DeviceKind kind = DeviceKind::Cpu;
  int ordinal = 0;

  friend bool operator==(const Device&, const Device&) = default;
};

/// "cpu" or "cuda:0".
std::string to_string(Device device);
std::ostream& operator<<(std::ostream& stream, Device device);

}  // namespace frit
