/// Memory on any device, and copies between devices.
#pragma once

#include <cstdint>
#include <memory>

#include "frit/program.h"
#include "graph/ir/node.h"

namespace frit::runtime {

/// An owned, row-major buffer.
graph::Buffer allocate_buffer(const Shape& shape, DType dtype, Device device = {});

/// Memory for the length of one run: from the allocator if there is one, and otherwise from the
/// device's pool. It is null for no bytes.
std::shared_ptr<void> allocate_for_run(int64_t bytes, Device device, const RunOptions& options);

/// Copies the bytes from `begin` to `end` of an input, and points its address into the copy.
std::shared_ptr<void> move_to_copy(void*& address, int64_t begin, int64_t end, Device device,
                                   const RunOptions& options = {});

/// An owned copy of a node that is in memory, with the same strides. On a mesh it is whole.
graph::Buffer copy_buffer(const graph::Node& node, Device device);

}  // namespace frit::runtime
