#include "runtime/memory/memory.h"

#include <cstring>

#include "graph/ir/fail.h"
#include "graph/ir/shape.h"
#include "graph/sharding/sharding.h"
#include "runtime/cuda/memory.h"
#include "runtime/memory/pool.h"
#include "schedule/ir/plan.h"

namespace frit::runtime {
namespace {

bool is_gpu(Device device) { return device.kind == DeviceKind::Cuda; }

std::shared_ptr<void> allocate_on(Device device, int64_t bytes) {
  return is_gpu(device) ? cuda::allocate(bytes, device.ordinal, nullptr) : allocate(bytes);
}

void copy_bytes(void* to, Device to_device, const void* from, Device from_device, int64_t bytes,
                void* stream = nullptr) {
  if (bytes == 0) {
    return;
  }
  if (is_gpu(to_device) || is_gpu(from_device)) {
    cuda::copy_bytes(to, to_device, from, from_device, bytes, stream);
  } else {
    std::memcpy(to, from, bytes);
  }
}

}  // namespace

graph::Buffer allocate_buffer(const Shape& shape, DType dtype, Device device) {
  std::shared_ptr<void> storage = allocate_on(device, shape.numel().value() * size_of(dtype));
  auto* data = static_cast<std::byte*>(storage.get());
  return {std::move(storage), data, graph::row_major_strides(shape), true};
}

std::shared_ptr<void> allocate_for_run(int64_t bytes, Device device, const RunOptions& options) {
  if (bytes == 0) {
    return nullptr;
  }
  Allocator* allocator = options.allocator;
  if (allocator == nullptr) {
    return is_gpu(device) ? cuda::allocate(bytes, device.ordinal, options.stream)
                          : allocate_arena(bytes);
  }
  void* memory = allocator->allocate(bytes);
  if (memory == nullptr) {
    fail("Program::run: the allocator gave no memory for an arena of {} bytes", bytes);
  }
  std::shared_ptr<void> lent(memory, [=](void* freed) { allocator->deallocate(freed, bytes); });
  const int64_t alignment = is_gpu(device) ? cuda::kAlignment : schedule::kAlignment;
  if (reinterpret_cast<uintptr_t>(memory) % alignment != 0) {
    fail("Program::run: the allocator must align its memory to {} bytes", alignment);
  }
  return lent;
}

std::shared_ptr<void> move_to_copy(void*& address, int64_t begin, int64_t end, Device device,
                                   const RunOptions& options) {
  std::shared_ptr<void> copy = allocate_for_run(end - begin, device, options);
  copy_bytes(copy.get(), device, static_cast<std::byte*>(address) + begin, device, end - begin,
             options.stream);
  address = static_cast<std::byte*>(copy.get()) - begin;
  return copy;
}

graph::Buffer copy_buffer(const graph::Node& node, Device device) {
  const graph::Buffer& source = *node.buffer();
  if (graph::is_mesh(device)) {
    graph::Shards copies{.is_packed = graph::is_row_major(node.shape, source.strides)};
    for (const Device member : graph::members_of(device).devices) {
      copies.parts.push_back(
          graph::Node::make(node.dtype, node.shape, copy_buffer(node, member), member));
    }
    return buffer_of(node.shape, std::move(copies));
  }
  const int64_t size = size_of(node.dtype);
  const auto [begin, end] = graph::reach_of(node.shape, source.strides);
  const int64_t bytes = (end - begin) * size;
  std::shared_ptr<void> storage = allocate_on(device, bytes);
  copy_bytes(storage.get(), device, source.data + begin * size, node.device, bytes);
  std::byte* data = static_cast<std::byte*>(storage.get()) - begin * size;
  return {std::move(storage), data, source.strides, true};
}

}  // namespace frit::runtime
