/// The host's memory for tensors and arenas. Freed blocks are kept for reuse, up to a bound, since
/// the system takes far longer to map and zero a large block than a kernel takes to fill it.
#pragma once

#include <cstdint>
#include <memory>

namespace frit::runtime {

/// Aligned to 64 bytes, and not cleared. It throws frit::Error if the system refuses.
std::shared_ptr<void> allocate(int64_t bytes);

/// The same, for memory that comes back at the end of a run. Programs that take turns, as a forward
/// and a backward pass do, then share one large block.
std::shared_ptr<void> allocate_arena(int64_t bytes);

/// The same, for memory that lives long, as a weight's does. It is not rounded up to a size that is
/// kept, and goes straight back to the system.
std::shared_ptr<void> allocate_unpooled(int64_t bytes);

/// The machine's memory, or the cgroup's limit if that is less. It is read once.
int64_t memory_limit();
/// For tests. Zero has it read again.
void set_memory_limit(int64_t bytes);

/// The bytes that are kept for reuse now.
int64_t pooled_bytes();
void release_pool();

}  // namespace frit::runtime
