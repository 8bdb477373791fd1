#include "frit/mesh.h"

#include <algorithm>

#include "api/tensor/handle.h"
#include "api/transforms/gradient.h"
#include "frit/ops/creation.h"
#include "frit/ops/reduction.h"
#include "frit/ops/shape.h"
#include "graph/ir/build.h"
#include "graph/ir/fail.h"
#include "graph/ir/shape.h"
#include "graph/sharding/sharding.h"
#include "runtime/cuda/context.h"
#include "runtime/eager/eval.h"
#include "runtime/mesh/mpi.h"

namespace frit {
namespace {

using graph::Node;
using graph::NodeRef;

void check_member(Device device) {
  if (graph::is_mesh(device) || device.ordinal < 0) {
    fail("Mesh: {} cannot be a member: give CPUs or GPUs, with ordinals from 0", device);
  }
  if (device.kind == DeviceKind::Cuda) {
    runtime::cuda::context_of(device.ordinal);
  }
}

/// The same memory, under a node that is on no tape.
NodeRef in_memory(std::string_view op, const Tensor& x) {
  Node* node = &api::peek(x);
  runtime::evaluate({&node, 1}, op);
  return Node::make(node->dtype, node->shape, *node->buffer(), node->device);
}

/// Fills in the bounds, which the other ranks have a say in.
void measure(graph::Shards& shards, const graph::Members& members) {
  const int axis = shards.sharding.axis;
  const auto describe = [&](const NodeRef& part) {
    return fmt::format("joins shards of {} along axis {}, whose other axes are {}", part->dtype,
                       axis, graph::without_axes(part->shape, {&axis, 1}));
  };
  std::vector<std::string> extents;
  for (const NodeRef& part : shards.parts) {
    if (part->shape.size() != shards.parts[0]->shape.size() ||
        describe(part) != describe(shards.parts[0])) {
      fail("from_shards: cannot join {} {} and {} {} along axis {}", shards.parts[0]->dtype,
           shards.parts[0]->shape, part->dtype, part->shape, axis);
    }
    const bool is_packed = graph::is_row_major(part->shape, part->buffer()->strides);
    extents.push_back(fmt::format("{}{}", part->shape[axis], is_packed ? "" : " strided"));
  }
  if (members.spans_processes()) {
    runtime::mpi::agree(describe(shards.parts[0]));
    extents = runtime::mpi::all_gather(extents[0]);
  }
  shards.sharding.bounds = {0};
  for (const std::string& extent : extents) {
    shards.sharding.bounds.push_back(shards.sharding.bounds.back() + std::stoll(extent));
    shards.is_packed &= !extent.ends_with("strided");
  }
}

Tensor joined(const std::vector<Tensor>& parts, Device mesh, int axis) {
  const graph::Members members = graph::members_of(mesh);
  if (parts.size() != members.devices.size()) {
    fail("from_shards: {} takes {} shards from this process, not {}", mesh, members.devices.size(),
         parts.size());
  }
  axis = graph::normalize_axis("from_shards", axis, parts[0].shape());
  if (!graph::is_mesh(mesh)) {
    return parts[0].to(mesh);
  }
  graph::Shards shards{{graph::Sharding::Kind::Split, axis}};
  for (const Device device : members.devices) {
    shards.parts.push_back(in_memory("from_shards", parts[shards.parts.size()].to(device)));
  }
  measure(shards, members);
  Shape shape = parts[0].shape();
  shape[axis] = shards.sharding.bounds.back();
  graph::check_shape("from_shards", shape, parts[0].dtype());
  Tensor whole = api::wrap(Node::make(parts[0].dtype(), shape, buffer_of(shape, shards), mesh));
  if (std::ranges::none_of(parts, api::is_recorded)) {
    return whole;
  }
  return api::attach_gradients(
      whole, parts, [=](const Tensor& cotangent, const Tensor& /*result*/) {
        const Tensor split = shard_like(cotangent, whole);
        std::vector<Tensor> gradients;
        for (int member = members.first; gradients.size() < members.devices.size(); ++member) {
          gradients.push_back(shard_of(split, member));
        }
        return gradients;
      });
}

}  // namespace

Mesh::Mesh(const std::vector<Device>& devices) {
  if (devices.empty()) {
    fail("Mesh: needs at least one device");
  }
  for (const Device device : devices) {
    if (std::ranges::count(devices, device) > 1 || device.kind != devices[0].kind) {
      fail("Mesh: the devices must differ, and be all CPUs or all GPUs, unlike {}",
           fmt::join(devices, ", "));
    }
    check_member(device);
  }
  device_ = graph::mesh_of({devices, 0, static_cast<int>(devices.size())});
}

Mesh Mesh::world(Device device) {
  check_member(device);
  const auto [rank, size] = runtime::mpi::join();
  if (size > 1) {
    runtime::mpi::agree(device.kind == DeviceKind::Cpu ? "joins the mesh with a CPU"
                                                       : "joins the mesh with a GPU");
  }
  Mesh mesh;
  mesh.device_ = graph::mesh_of({{device}, rank, size});
  return mesh;
}

int Mesh::size() const { return graph::members_of(device_).count; }

int Mesh::rank() const { return graph::members_of(device_).first; }

Tensor shard(const Tensor& x, const Mesh& mesh, int axis, int64_t multiple) {
  axis = graph::normalize_axis("shard", axis, x.shape());
  if (multiple < 1) {
    fail("shard: the multiple must be positive, and is {}", multiple);
  }
  return api::wrap(
      graph::distribute(api::node_of(x), mesh.device(), {.axes = {axis}, .steps = {multiple}}));
}

Tensor replicate(const Tensor& x, const Mesh& mesh) {
  return api::wrap(graph::distribute(api::node_of(x), mesh.device(), {}));
}

Tensor shard_like(const Tensor& x, const Tensor& like) {
  if (!graph::may_equal(x.shape(), like.shape())) {
    fail("shard_like: the shapes {} and {} differ", x.shape(), like.shape());
  }
  return api::wrap(graph::distribute(api::node_of(x), like.device(), {}, api::node_of(like)));
}

Tensor from_shards(const std::vector<Tensor>& shards, const Mesh& mesh, int axis) {
  return joined(shards, mesh.device(), axis);
}

Tensor shard_of(const Tensor& x, int member) {
  const Device mesh = x.device();
  const graph::Members members = graph::members_of(mesh);
  const int local = member - members.first;
  if (local < 0 || local >= std::ssize(members.devices)) {
    fail("shard_of: member {} of {} is not in this process", member, mesh);
  }
  if (!graph::is_mesh(mesh)) {
    return x;
  }
  const Tensor held = api::wrap(in_memory("shard_of", x));
  const graph::Shards& shards = graph::shards_of(api::peek(held));
  const Node& part = *shards.parts[local];
  Tensor result = api::wrap(Node::make(part.dtype, part.shape, *part.buffer(), part.device));
  if (!api::is_recorded(x)) {
    return result;
  }
  return api::attach_gradients(result, {x}, [=](const Tensor& cotangent, const Tensor& /*result*/) {
    const std::optional<int> axis = split_axis(held);
    std::vector<Tensor> parts;
    for (int other = members.first; axis && parts.size() < members.devices.size(); ++other) {
      parts.push_back(other == member ? cotangent : zeros_like(shard_of(held, other)));
    }
    if (!axis && members.spans_processes()) {  // Each rank has selected a copy of its own.
      return std::vector{sum(joined({unsqueeze(cotangent, 0)}, mesh, 0), 0)};
    }
    return std::vector{axis ? joined(parts, mesh, *axis) : cotangent};
  });
}

std::optional<int> split_axis(const Tensor& x) {
  const NodeRef node = in_memory("split_axis", x);
  if (!graph::is_mesh(node->device) || graph::shards_of(*node).sharding.is_whole()) {
    return std::nullopt;
  }
  return graph::shards_of(*node).sharding.axis;
}

}  // namespace frit
