#include "graph/sharding/members.h"

#include <fmt/ranges.h>

#include <atomic>
#include <memory>
#include <ostream>

#include "graph/ir/fail.h"

namespace frit {
namespace graph {
namespace {

/// The list only grows, so that it needs no lock for `fork` to take.
struct Entry {
  Members members;
  int ordinal = 0;
  const Entry* earlier = nullptr;
};
constinit std::atomic<const Entry*> newest = nullptr;

}  // namespace

Device mesh_of(const Members& members) {
  if (members.count == 1) {
    return members.devices[0];
  }
  const Entry* last = newest;
  for (const Entry* entry = last; entry != nullptr; entry = entry->earlier) {
    if (entry->members == members) {
      return {DeviceKind::Mesh, entry->ordinal};
    }
  }
  auto added =
      std::make_unique<Entry>(Entry{members, last != nullptr ? last->ordinal + 1 : 0, last});
  return newest.compare_exchange_strong(last, added.get())
             ? Device{DeviceKind::Mesh, added.release()->ordinal}
             : mesh_of(members);
}

Members members_of(Device device) {
  if (!is_mesh(device)) {
    return {{device}};
  }
  for (const Entry* entry = newest; entry != nullptr; entry = entry->earlier) {
    if (entry->ordinal == device.ordinal) {
      return entry->members;
    }
  }
  fail("there is no mesh with the ordinal {}: take the device of a Mesh", device.ordinal);
}

}  // namespace graph

std::string to_string(Device device) {
  if (!graph::is_mesh(device)) {
    const char* kind = device.kind == DeviceKind::Cpu ? "cpu" : "cuda";
    return device == Device::cpu() ? kind : fmt::format("{}:{}", kind, device.ordinal);
  }
  const graph::Members members = graph::members_of(device);
  return members.spans_processes() ? fmt::format("mesh({} ranks)", members.count)
                                   : fmt::format("mesh({})", fmt::join(members.devices, ", "));
}

std::ostream& operator<<(std::ostream& stream, Device device) {
  return stream << to_string(device);
}

}  // namespace frit
