/// What a device of the kind Mesh stands for.
#pragma once

#include <vector>

#include "frit/device.h"

namespace frit::graph {

struct Members {
  /// Those in this process, which are the members from `first` on.
  std::vector<Device> devices;
  int first = 0;
  int count = 1;

  bool spans_processes() const { return std::ssize(devices) != count; }

  friend bool operator==(const Members&, const Members&) = default;
};

inline bool is_mesh(Device device) { return device.kind == DeviceKind::Mesh; }

/// Equal members give the same device, and a single member gives its own.
Device mesh_of(const Members& members);
/// Any other device is its own only member.
Members members_of(Device device);

inline bool spans_processes(Device device) {
  return is_mesh(device) && members_of(device).spans_processes();
}

}  // namespace frit::graph
