/// The driver's entry points for CUDA graphs. Every graph is a chain.

#include "driver.h"
#include "module.h"

using namespace frit::simulator;

namespace {

struct Graph {
  struct Node {
    /// A kernel's one step, or all of a capture's.
    std::vector<Work> steps;
    bool is_kernel = false;
  };

  std::vector<Node> nodes = {};
  /// The graph that an executable one was made from.
  Handle source = nullptr;
};

struct NodeName {
  Handle graph = nullptr;
  size_t place = 0;
};

Graph::Node kernel_node(const KernelNode& kernel) {
  require(kernel.grid[1] * kernel.grid[2] * kernel.block[1] * kernel.block[2] == 1 &&
              kernel.extra == nullptr && kernel.kernel == nullptr,
          Code::InvalidValue, "only launches of one dimension are simulated");
  Stream recorder{.device = &current_device(), .graph = std::vector<Work>()};
  launch(
      Handles<Module>::get(kernel.function),
      {.blocks = kernel.grid[0], .threads = kernel.block[0], .shared_bytes = kernel.shared_bytes},
      kernel.parameters, recorder);
  return {recorder.graph.value(), true};
}

Graph::Node child_node(Handle child) { return Handles<Graph>::get(child).nodes.at(0); }

Handle add_node(Handle graph, std::span<const Handle> before, Graph::Node node) {
  std::vector<Graph::Node>& nodes = Handles<Graph>::get(graph).nodes;
  require(before.empty() ? nodes.empty()
                         : before.size() == 1 && Handles<NodeName>::get(before[0]).graph == graph &&
                               Handles<NodeName>::get(before[0]).place + 1 == nodes.size(),
          Code::InvalidValue, "a node does not follow the last one, and so would race with it");
  nodes.push_back(std::move(node));
  return Handles<NodeName>::add({graph, nodes.size() - 1});
}

void set_node(Handle executable, Handle name, Graph::Node node) {
  Graph& graph = Handles<Graph>::get(executable);
  const auto [source, place] = Handles<NodeName>::get(name);
  Handles<Graph>::get(source);
  require(source == graph.source && graph.nodes[place].is_kernel == node.is_kernel &&
              graph.nodes[place].steps.size() == node.steps.size(),
          Code::InvalidValue, "an update would change the graph's topology");
  graph.nodes[place] = std::move(node);
  ++controls().updated_nodes;
}

}  // namespace

Status cuStreamBeginCapture_v2(Handle handle, int /*mode*/) {
  return call([&] {
    Stream& stream = current_device().stream(handle);
    require(!stream.is_blocking && !stream.graph, Code::InvalidValue,
            "only one capture of a stream that does not block is simulated");
    stream.graph.emplace();
    stream.is_invalidated = false;
  });
}

Status cuStreamEndCapture(Handle handle, Handle* graph) {
  return call([&] {
    Stream& stream = current_device().stream(handle);
    const std::optional<std::vector<Work>> steps = std::exchange(stream.graph, std::nullopt);
    require(steps && !stream.is_invalidated, Code::CaptureInvalidated, "the capture has failed");
    *graph = Handles<Graph>::add({{{steps.value()}}});
  });
}

Status cuGraphCreate(Handle* graph, unsigned /*flags*/) {
  return call([&] {
    require(controls().has_graphs, Code::NotSupported, "it is told to refuse graphs");
    *graph = Handles<Graph>::add({});
  });
}

Status cuGraphDestroy(Handle graph) {
  return call([&] { Handles<Graph>::remove(graph); });
}

Status cuGraphExecDestroy(Handle executable) { return cuGraphDestroy(executable); }

Status cuGraphAddKernelNode_v2(Handle* node, Handle graph, const Handle* before, size_t count,
                               const KernelNode* kernel) {
  return call([&] { *node = add_node(graph, {before, count}, kernel_node(*kernel)); });
}

Status cuGraphAddChildGraphNode(Handle* node, Handle graph, const Handle* before, size_t count,
                                Handle child) {
  return call([&] { *node = add_node(graph, {before, count}, child_node(child)); });
}

Status cuGraphInstantiateWithFlags(Handle* executable, Handle graph, Address /*flags*/) {
  return call(
      [&] { *executable = Handles<Graph>::add({Handles<Graph>::get(graph).nodes, graph}); });
}

Status cuGraphExecKernelNodeSetParams_v2(Handle executable, Handle node, const KernelNode* kernel) {
  return call([&] { set_node(executable, node, kernel_node(*kernel)); });
}

Status cuGraphExecChildGraphNodeSetParams(Handle executable, Handle node, Handle child) {
  return call([&] { set_node(executable, node, child_node(child)); });
}

Status cuGraphLaunch(Handle executable, Handle stream) {
  return call([&] {
    const Graph& graph = Handles<Graph>::get(executable);
    require(graph.source != nullptr, Code::InvalidValue, "a graph was not instantiated");
    ++controls().graph_launches;
    for (const Graph::Node& node : graph.nodes) {
      for (const Work& step : node.steps) {
        current_device().enqueue(current_device().stream(stream), step);
      }
    }
  });
}
