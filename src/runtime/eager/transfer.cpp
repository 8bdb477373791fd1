#include "runtime/eager/transfer.h"

#include "graph/ir/build.h"
#include "graph/ir/shape.h"
#include "graph/sharding/sharding.h"
#include "runtime/eager/eval.h"
#include "runtime/memory/memory.h"

namespace frit::runtime {
namespace {

using graph::Node;
using graph::NodeRef;

NodeRef packed(const NodeRef& node) {
  NodeRef copy = graph::contiguous(node);
  Node* root = copy.get();
  evaluate({&root, 1}, "to", Keep::Nothing);
  return copy;
}

/// What is copied keeps its strides, unless that would move mostly gaps.
graph::Buffer moved(const NodeRef& node, Device device) {
  if (node->device == device ||
      (node->device.kind == DeviceKind::Cpu && device.kind == DeviceKind::Cpu)) {
    return *node->buffer();
  }
  const auto [begin, end] = graph::reach_of(node->shape, node->buffer()->strides);
  return copy_buffer(end - begin <= 2 * node->shape.numel() ? *node : *packed(node), device);
}

graph::Buffer spread(const NodeRef& source, const graph::Primitive& copy) {
  const graph::Members members = graph::members_of(copy.device);
  const graph::Sharding sharding = graph::sharding_asked_by(copy);
  // A view would keep what the other ranks hold in this one's memory too, unless that is a file's.
  const bool is_copied =
      members.spans_processes() && sharding.is_split() && source->buffer()->owned;
  graph::Shards shards{
      .sharding = sharding,
      .is_packed = is_copied || (sharding.axis == 0 &&
                                 graph::is_row_major(source->shape, source->buffer()->strides))};
  for (int member = members.first; const Device device : members.devices) {
    const Shape shape = sharding.shape_at(member, source->shape);
    NodeRef part = source;
    if (sharding.is_split()) {
      part = graph::slice(source, sharding.axis, graph::size(sharding.bounds[member]),
                          shape[sharding.axis]);
    }
    shards.parts.push_back(
        Node::make(copy.dtype, shape,
                   is_copied ? copy_buffer(*packed(part), device) : moved(part, device), device));
    ++member;
  }
  return buffer_of(copy.shape, std::move(shards));
}

}  // namespace

graph::Buffer transfer(const NodeRef& source, const graph::Primitive& copy) {
  const Node& held = graph::is_mesh(source->device) ? *graph::shards_of(*source).parts[0] : *source;
  // Views of this node go on no tape.
  const NodeRef plain = Node::make(held.dtype, held.shape, *held.buffer(), held.device);
  return graph::is_mesh(copy.device) ? spread(plain, copy) : moved(plain, copy.device);
}

}  // namespace frit::runtime
