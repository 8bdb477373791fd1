#pragma once

#include <cstdint>
#include <iosfwd>
#include <string>

#pragma GCC visibility push(default)
namespace frit {

enum class DeviceKind : uint8_t { Cpu, Cuda, Mesh };

/// Where a tensor lives, and where the kernels that compute it run. A mesh (mesh.h) counts as one.
struct Device {
  DeviceKind kind = DeviceKind::Cpu;
  int ordinal = 0;

  /// All ordinals share the host's memory. In a mesh, each has its share of the threads.
  static constexpr Device cpu(int ordinal = 0) { return {DeviceKind::Cpu, ordinal}; }
  static constexpr Device cuda(int ordinal = 0) { return {DeviceKind::Cuda, ordinal}; }

  friend bool operator==(const Device&, const Device&) = default;
};

/// "cpu", "cpu:1", "cuda:0" or "mesh(cpu, cpu:1)".
std::string to_string(Device device);
std::ostream& operator<<(std::ostream& stream, Device device);

/// Where new tensors go, unless they are 0-d: the CPU, or what FRIT_DEVICE names.
Device default_device();
void set_default_device(Device device);

/// Zero where the driver or a GPU is missing. Using a CUDA device there throws, and says which.
int cuda_device_count();

/// Waits for the kernels that have been launched on the device. Reading a tensor waits by itself.
void synchronize(Device device = default_device());

}  // namespace frit
#pragma GCC visibility pop
