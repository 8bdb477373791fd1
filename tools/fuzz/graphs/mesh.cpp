#include "fuzz/graphs/mesh.h"

#include <algorithm>

#include "frit/frit.h"
#include "graph/ir/alias.h"
#include "graph/ir/build.h"
#include "graph/ir/device.h"
#include "support/dice.h"

namespace frit::test {

Mesh mesh_for(const Case& test) {
  if (const Mesh world = Mesh::world(); world.size() > 1) {
    return world;
  }
  if (default_device().kind == DeviceKind::Cuda) {
    return Mesh({Device::cuda(0), Device::cuda(1)});
  }
  std::vector<Device> devices(Dice(test.seed).between(2, 4));
  std::ranges::generate(devices, [ordinal = 0]() mutable { return Device::cpu(ordinal++); });
  return Mesh(devices);
}

Tensor placed_at_random(const Tensor& x, const Mesh& mesh, uint64_t seed) {
  Dice dice(seed);
  if (x.ndim() == 0 || dice.percent(20)) {
    return replicate(x, mesh);
  }
  const int axis = dice.below(x.ndim());
  if (dice.percent(75)) {
    return shard(x, mesh, axis, dice.one_of({1, 1, 1, 2, 8}));
  }
  std::vector<int64_t> bounds{0, x.size(axis)};
  while (std::ssize(bounds) <= mesh.size()) {
    bounds.push_back(dice.between(0, x.size(axis)));
  }
  std::ranges::sort(bounds);
  std::vector<Tensor> shards;
  const int end = mesh.rank() + (mesh.device() == Mesh::world().device() ? 1 : mesh.size());
  for (int member = mesh.rank(); member < end; ++member) {
    shards.push_back(narrow(x, axis, bounds[member], bounds[member + 1] - bounds[member]));
  }
  return from_shards(shards, mesh, axis);
}

graph::NodeRef on_mesh(const graph::Node& node, const std::vector<graph::NodeRef>& operands,
                       const Mesh& mesh, bool aliases_views, uint64_t seed) {
  graph::Primitive primitive = node;
  primitive.device = graph::choose_device(operands).device;
  const auto alias = aliases_views ? graph::alias_of(primitive, operands) : std::nullopt;
  graph::NodeRef copy = alias && primitive.device == mesh.device()
                            ? graph::Node::make(node.dtype, node.shape, *alias, primitive.device)
                            : graph::Node::make(primitive, operands);
  Dice dice(seed);
  if (node.shape.empty() || !dice.percent(15)) {
    return copy;
  }
  const graph::Attributes split{.axes = {dice.below(node.shape.rank())},
                                .steps = {dice.one_of({1, 1, 3})}};
  return graph::distribute(copy, mesh.device(), dice.percent(25) ? graph::Attributes() : split);
}

std::vector<Tensor> with_gradients(
    std::vector<Tensor> arguments,
    const std::function<std::vector<Tensor>(std::vector<Tensor>)>& apply) {
  std::vector<Tensor> results;
  const detail::Backward backward("vjp", {std::move(arguments)}, [&](detail::Flattened watched) {
    return detail::Flattened{results = apply(std::move(watched.tensors))};
  });
  std::ranges::move(backward({results}).tensors, std::back_inserter(results));
  return results;
}

}  // namespace frit::test
