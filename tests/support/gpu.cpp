#include "support/gpu.h"

#include <dlfcn.h>

#include <algorithm>
#include <cstdlib>

#include "api/tensor/handle.h"
#include "frit/ops/creation.h"
#include "graph/ir/fail.h"
#include "graph/ir/shape.h"
#include "runtime/cuda/libraries.h"

namespace frit::test {
namespace {

using graph::Node;
using runtime::cuda::driver;

/// From the lowest element to the end of the highest.
std::span<std::byte> bytes_of(const Node& node) {
  const graph::Reach reach = graph::reach_of(node.shape, node.buffer()->strides);
  const int64_t size = size_of(node.dtype);
  return {node.buffer()->data + reach.begin * size, node.buffer()->data + reach.end * size};
}

/// A function that the runtime has no use for, from the driver that it loads. Null if there is
/// none.
template <typename Function>
Function* driver_function(const char* name) {
  const char* folder = std::getenv("FRIT_CUDA_PATH");
  void* driver =
      folder ? dlopen((std::string(folder) + "/libcuda.so.1").c_str(), RTLD_NOW) : nullptr;
  driver = driver ? driver : dlopen("libcuda.so.1", RTLD_NOW);
  return driver ? reinterpret_cast<Function*>(dlsym(driver, name)) : nullptr;
}

}  // namespace

simulator::Controls* simulator_controls() {
  auto* const getter = driver_function<simulator::Controls*()>("frit_simulator_controls");
  return getter ? getter() : nullptr;
}

void* create_stream() {
  void* stream = nullptr;
  expect(driver().create_stream(&stream, runtime::cuda::abi::kNonBlocking) == 0,
         "the driver makes a stream");
  return stream;
}

std::function<void()> capture_graph(void* stream, const std::function<void()>& work) {
  constexpr int kGlobalMode = 0;
  expect(driver().begin_capture(stream, kGlobalMode) == 0, "the driver starts a capture");
  work();
  void* graph = nullptr;
  void* ready = nullptr;
  expect(driver().end_capture(stream, &graph) == 0 && driver().instantiate(&ready, graph, 0) == 0,
         "a capture stays valid");
  return [=] { expect(driver().launch_graph(ready, stream) == 0, "the driver replays a graph"); };
}

Device last_gpu() { return Device::cuda(std::max(cuda_device_count() - 1, 0)); }

graph::NodeRef copy_to(Device device, const Node& memory, bool owned) {
  const std::span<std::byte> bytes = bytes_of(memory);
  const bool is_odd = reinterpret_cast<uintptr_t>(bytes.data()) % 2 != 0 && !owned;
  std::vector<std::byte> staged(is_odd ? size_of(memory.dtype) : 0, std::byte{0xff});
  const int64_t first = std::ssize(staged) + (memory.buffer()->data - bytes.data());
  staged.insert(staged.end(), bytes.begin(), bytes.end());

  const Tensor copy =
      from_blob(staged.data(), {std::ssize(staged)}, {1}, DType::UInt8, Device::cpu()).to(device);
  eval(copy);
  const graph::Buffer& buffer = *api::peek(copy).buffer();
  return Node::make(memory.dtype, memory.shape,
                    {buffer.storage, buffer.data + first, memory.buffer()->strides, owned}, device);
}

void copy_back(const Node& copy, const Node& memory) {
  const std::span<std::byte> bytes = bytes_of(copy);
  const graph::Buffer buffer{copy.buffer()->storage, bytes.data(), {1}};
  api::copy_out(api::wrap(Node::make(DType::UInt8, {std::ssize(bytes)}, buffer, copy.device)),
                bytes_of(memory).data());
}

}  // namespace frit::test
