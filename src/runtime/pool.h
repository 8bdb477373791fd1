/// Memory for tensors and arenas. Freed blocks are kept for reuse, up to a bound, since the system
/// takes far longer to map and zero a large block than a kernel takes to fill it.
#pragma once

#include <cstddef>
#include <cstdint>

#include "graph/node.h"

namespace frit::runtime {

/// Aligned to 64 bytes, and not cleared. It throws frit::Error if the system refuses.
std::shared_ptr<void> allocate(int64_t bytes);

/// An owned, row-major buffer.
graph::Buffer allocate_buffer(const Shape& shape, DType dtype);

/// The bytes that are kept for reuse now.
int64_t pooled_bytes();
void release_pool();

}  // namespace frit::runtime
