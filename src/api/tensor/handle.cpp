#include "api/tensor/handle.h"

#include <cstring>

#include "api/tensor/access.h"
#include "api/tensor/label.h"
#include "graph/autodiff/tape.h"
#include "graph/ir/build.h"
#include "graph/ir/fail.h"
#include "graph/ir/shape.h"
#include "runtime/eager/backlog.h"
#include "runtime/eager/eval.h"
#include "runtime/memory/memory.h"
#include "runtime/support/settings.h"

namespace frit::api {
namespace {

/// Deeper than the forward pass of a large model, and still quick to schedule and compile.
constexpr int kDeepestPending = 2048;

/// With the size known, a copy is one load and one store.
template <size_t Size>
void copy_strided(std::byte* to, const std::byte* from, int64_t count, int64_t stride) {
  for (int64_t index = 0; index < count; ++index) {
    std::memcpy(to + index * Size, from + index * stride * static_cast<int64_t>(Size), Size);
  }
}

/// Copies the part of a buffer that lies under `axis`, and returns the end of what it wrote.
std::byte* copy_axis(const graph::Node& node, int axis, const std::byte* from, std::byte* to) {
  const int64_t size = size_of(node.dtype);
  const int64_t count = node.shape[axis].value();
  const int64_t stride = node.buffer()->strides[axis];
  if (axis + 1 < node.shape.rank()) {
    for (int64_t index = 0; index < count; ++index) {
      to = copy_axis(node, axis + 1, from + index * stride * size, to);
    }
    return to;
  }
  const auto copy = size == 1   ? copy_strided<1>
                    : size == 2 ? copy_strided<2>
                    : size == 4 ? copy_strided<4>
                                : copy_strided<8>;
  copy(to, from, count, stride);
  return to + count * size;
}

}  // namespace

graph::Node& peek(const Tensor& tensor) {
  graph::Node* node = detail::TensorAccess::node(tensor);
  if (node == nullptr) {
    fail(
        "the tensor is undefined: it was moved from or never assigned, so assign it a value first");
  }
  return *node;
}

graph::NodeRef node_of(const Tensor& tensor) { return graph::NodeRef::share(&peek(tensor)); }

std::vector<graph::NodeRef> nodes_of(std::span<const Tensor> tensors) {
  std::vector<graph::NodeRef> nodes;
  nodes.reserve(tensors.size());
  for (const Tensor& tensor : tensors) {
    nodes.push_back(node_of(tensor));
  }
  return nodes;
}

Tensor wrap(graph::NodeRef node) {
  // An op may have returned its operand.
  if (node->references() == 1 + graph::count_tapes(*node) && !node->origin &&
      !node->has_weak_ref()) {
    node->origin = current_origin();
    if (node->is_portable() && node->device == Device::cpu() && !node->shape.empty()) {
      node->device = runtime::default_device();
    }
    if (node->is_pending() && runtime::belongs_in_backlog(*node)) {
      runtime::add_to_backlog(*node);
    }
  }
  if (node->depth() > kDeepestPending && !node->is_traced() && runtime::is_worth_storing(*node)) {
    graph::Node* root = node.get();
    runtime::evaluate({&root, 1}, "eval", runtime::Keep::Computed);
  }
  return detail::TensorAccess::adopt(std::move(node));
}

Tensor created_on(Device device, const Tensor& created) {
  return wrap(graph::copy(node_of(created), device, true));
}

Tensor created_like(const Tensor& like, const Tensor& created) {
  return wrap(graph::distribute(node_of(created_on(like.device(), created)), like.device(), {},
                                node_of(like)));
}

Tensor on_default_device(Tensor created) {
  if (const Device device = runtime::default_device();
      device != Device::cpu() && created.ndim() != 0) {
    created = created.to(device);
    eval(created);
  }
  return created;
}

Tensor in_host_memory(const Tensor& tensor) {
  eval(tensor);
  Tensor on_host = tensor.to(Device::cpu());
  eval(on_host);
  return on_host;
}

FreshTensor allocate_tensor(const Shape& shape, DType dtype) {
  graph::check_shape("tensor", shape, dtype);
  graph::Buffer buffer = runtime::allocate_buffer(shape, dtype);
  std::byte* data = buffer.data;
  return {wrap(graph::Node::make(dtype, shape, std::move(buffer))), data};
}

void copy_out(const Tensor& tensor, std::byte* destination) {
  const Tensor on_host = in_host_memory(tensor);
  const graph::Node& node = peek(on_host);
  const graph::Buffer& buffer = *node.buffer();
  const int64_t bytes = bytes_of(node);
  if (bytes == 0) {
    return;
  }
  if (graph::is_row_major(node.shape, buffer.strides)) {
    std::memcpy(destination, buffer.data, bytes);
  } else {
    copy_axis(node, 0, buffer.data, destination);
  }
}

}  // namespace frit::api
