/// The seam between public tensors and graph nodes.
#pragma once

#include <span>
#include <vector>

#include "frit/tensor.h"
#include "graph/ir/node.h"

namespace frit::api {

/// The node behind a tensor. An undefined tensor throws.
graph::NodeRef node_of(const Tensor& tensor);
std::vector<graph::NodeRef> nodes_of(std::span<const Tensor> tensors);
/// The same, without counting a reference.
graph::Node& peek(const Tensor& tensor);

/// A handle on a node just built. The node takes the current label, and the default device
/// if it is portable. It is evaluated if the pending graph under it has grown too deep, and
/// earlier ones are if they keep too much memory alive.
Tensor wrap(graph::NodeRef node);

/// A tensor just created from constants or random bits, to be computed on `device`.
Tensor created_on(Device device, const Tensor& created);
/// The same, to lie where `like` does.
Tensor created_like(const Tensor& like, const Tensor& created);
/// A tensor just created in the host's memory, copied to the default device unless it is 0-d.
Tensor on_default_device(Tensor created);
/// The tensor, evaluated on its own device, and then copied if that is not the CPU.
Tensor in_host_memory(const Tensor& tensor);

/// A new row-major tensor in the host's memory that frit owns, for the caller to fill before anyone
/// reads it.
struct FreshTensor {
  Tensor tensor;
  std::byte* data = nullptr;
};
FreshTensor allocate_tensor(const Shape& shape, DType dtype);

/// Copies the elements to `destination` in row-major order, evaluating the tensor first.
void copy_out(const Tensor& tensor, std::byte* destination);

}  // namespace frit::api
