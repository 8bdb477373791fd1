/// Device memory, from the driver's stream-ordered pool where the GPU has one.
#pragma once

#include <cstdint>
#include <memory>
#include <vector>

#include "frit/device.h"

namespace frit::runtime::cuda {

/// What the driver gives, and what cuBLASLt asks of its workspace.
inline constexpr int64_t kAlignment = 256;

/// For use on `stream`. It may be let go of as soon as its last use there is queued. It is null for
/// no bytes, and throws frit::Error if the device has no room.
std::shared_ptr<void> allocate(int64_t bytes, int ordinal, void* stream);

/// The same pointer. Its last copy waits for the device's queued work, and then lets go of `held`.
std::shared_ptr<void> hold_while_queued(std::shared_ptr<void> held, int ordinal);

/// For memory that the default stream has written, and that runs on any stream will read. It waits
/// for the former. Once the result is dropped, `held` lives until the latter are done.
std::shared_ptr<void> share_with_streams(std::vector<std::shared_ptr<void>> held, int ordinal);

/// Gives the memory that the pools keep for reuse back to the driver.
void release_pools();

/// Either side or both are on a GPU. A copy within one is queued on `stream`. The others follow
/// what is queued on the default streams, and have finished with the host's memory when they
/// return.
void copy_bytes(void* to, Device to_device, const void* from, Device from_device, int64_t bytes,
                void* stream);

}  // namespace frit::runtime::cuda
