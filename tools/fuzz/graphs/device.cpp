#include "fuzz/graphs/device.h"

#include <algorithm>

#include "graph/ir/build.h"
#include "support/gpu.h"

namespace frit::test {

using graph::Node;
using graph::NodeRef;

Case on_default_device(const Case& test) {
  Device device = default_device();
  if (device == Device::cpu() || test.mesh) {
    return test;
  }
  Case moved = test;
  if (test.route == Route::SmallMachine) {
    device = last_gpu();
    const bool donates = std::ranges::any_of(test.inputs, &Case::Input::donated);
    moved.route = donates ? Route::EvalTogether : Route::Program;
  }
  std::vector<NodeRef*> places;
  places.reserve(moved.inputs.size() + 2 * moved.results.size());
  for (Case::Input& input : moved.inputs) {
    places.push_back(&input.placeholder);
  }
  for (Case::Result& result : moved.results) {
    places.push_back(&result.value);
    if (result.destination) {
      places.push_back(&result.destination);
    }
  }
  std::vector<NodeRef> nodes(places.size());
  std::ranges::transform(places, nodes.begin(), [](const NodeRef* place) { return *place; });
  nodes = copy_graph(nodes, [&](const Node& node, const std::vector<NodeRef>& operands) {
    graph::Primitive primitive = node;
    primitive.device = node.op == graph::Op::Constant ? Device::cpu() : device;
    return Node::make(primitive, operands);
  });
  for (size_t i = 0; i < places.size(); ++i) {
    *places[i] = graph::copy(nodes[i], device);
  }
  return moved;
}

void* DeviceMemory::address_of(const Node& array) {
  if (device_ == Device::cpu()) {
    return array.buffer()->data;
  }
  NodeRef& copy = copies_[array.buffer()->data];
  if (!copy) {
    copy = copy_to(device_, array);
  }
  return copy->buffer()->data;
}

void DeviceMemory::fetch(const Node& array) const {
  if (device_ != Device::cpu()) {
    copy_back(*copies_.at(array.buffer()->data), array);
  }
}

}  // namespace frit::test
