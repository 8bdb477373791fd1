#include "runtime/cuda/memory.h"

#include <bit>

#include "graph/ir/fail.h"
#include "runtime/cuda/context.h"

namespace frit::runtime::cuda {
namespace {

/// A block is free only once the work queued before its release has run.
void trim(const Context& context) {
  const CurrentContext current(context);
  synchronize(context);
  if (context.pool != nullptr) {
    check(driver().trim_pool(context.pool, 0), "release memory");
  }
}

void copy_to_peer(abi::Address to, const Context& target, abi::Address from, const Context& source,
                  int64_t bytes) {
  // The driver orders an allocation, and its release, with its own device's stream alone.
  synchronize(source);
  synchronize(target);
  check(driver().copy_to_peer(to, target.handle, from, source.handle, bytes), "copy between GPUs");
  synchronize(target);
}

}  // namespace

std::shared_ptr<void> allocate(int64_t bytes, int ordinal, void* stream) {
  const Context& context = context_of(ordinal);
  if (bytes == 0) {
    return nullptr;
  }
  const CurrentContext current(context);
  abi::Address address = 0;
  const auto try_allocate = [&] {
    return context.pool == nullptr ? driver().allocate_unpooled(&address, bytes)
                                   : driver().allocate(&address, bytes, context.pool, stream);
  };
  abi::Status status = try_allocate();
  if (status == abi::kOutOfMemory && !is_capturing(context, stream)) {
    trim(context);
    status = try_allocate();
  }
  if (status == abi::kOutOfMemory) {
    fail("out of memory: cannot allocate {} bytes on {}: use smaller tensors, or let go of others",
         bytes, Device::cuda(ordinal));
  }
  check(status, "allocate memory");
  std::shared_ptr<void> memory(std::bit_cast<void*>(address), [&context, stream, address](void*) {
    if (context.pool == nullptr) {
      release_later(context, [address] { driver().free_unpooled(address); });
    } else {
      clean_up(context, [=] { driver().free(address, stream); });
    }
  });
  // A graph repeats an allocation from a pool in each replay, and knows nothing of any other.
  if (context.pool == nullptr && is_capturing(context, stream)) {
    keep_for_graphs(memory);
  }
  return memory;
}

std::shared_ptr<void> hold_while_queued(std::shared_ptr<void> held, int ordinal) {
  const Context& context = context_of(ordinal);
  void* pointer = held.get();
  return {pointer, [&context, held = std::move(held)](void* /*unused*/) mutable {
            clean_up(context, [] { driver().synchronize_context(); });
            held.reset();
          }};
}

std::shared_ptr<void> share_with_streams(std::vector<std::shared_ptr<void>> held, int ordinal) {
  const Context& context = context_of(ordinal);
  const CurrentContext current(context);
  check(driver().synchronize_stream(nullptr), "finish the queued kernels");
  const auto list = std::make_shared<decltype(held)>(std::move(held));
  return {list.get(), [&context, list](void* /*unused*/) { release_later(context, [list] {}); }};
}

void release_pools() {
  for (const Context* context : open_contexts()) {
    synchronize(*context);  // what this releases may itself put off a release
    trim(*context);
  }
}

void copy_bytes(void* to, Device to_device, const void* from, Device from_device, int64_t bytes,
                void* stream) {
  const bool is_download = to_device.kind == DeviceKind::Cpu;
  const Context& context = context_of((is_download ? from_device : to_device).ordinal);
  const CurrentContext current(context);
  const auto to_address = std::bit_cast<abi::Address>(to);
  const auto from_address = std::bit_cast<abi::Address>(from);
  if (is_download) {
    check(driver().download(to, from_address, bytes, stream), "copy to the host");
    check(driver().synchronize_stream(stream), "finish the queued kernels");
  } else if (from_device.kind == DeviceKind::Cpu) {
    check(driver().upload(to_address, from, bytes), "copy to the GPU");
  } else if (from_device == to_device) {
    check(driver().copy(to_address, from_address, bytes, stream), "copy on the GPU");
  } else {
    copy_to_peer(to_address, context, from_address, context_of(from_device.ordinal), bytes);
  }
}

}  // namespace frit::runtime::cuda
