#pragma once

#include <optional>

#include "graph/ir/node.h"

namespace frit::graph {

struct DeviceChoice {
  Device device;
  /// Set if some node is tied to this other device.
  std::optional<Device> rival = std::nullopt;
};

/// Where to compute with these nodes. A 0-d CPU tensor passes by value and a portable one is
/// computed anywhere, so both give way to the others. Among themselves they prefer a GPU.
template <typename Nodes>
DeviceChoice choose_device(const Nodes& nodes) {
  std::optional<Device> tied;
  Device preferred;
  for (const auto& node : nodes) {
    if (node->is_host_scalar() || node->is_portable()) {
      preferred = preferred == Device::cpu() ? node->device : preferred;
    } else if (tied && *tied != node->device) {
      return {*tied, node->device};
    } else {
      tied = node->device;
    }
  }
  return {tied.value_or(preferred)};
}

}  // namespace frit::graph
