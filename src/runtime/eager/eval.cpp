#include "runtime/eager/eval.h"

#include <algorithm>
#include <map>

#include "graph/ir/fail.h"
#include "graph/ir/shape.h"
#include "runtime/cache/program_cache.h"
#include "runtime/compile/sizes.h"
#include "runtime/eager/transfer.h"
#include "runtime/exec/run.h"
#include "runtime/memory/memory.h"
#include "runtime/mesh/mesh_program.h"
#include "runtime/support/locks.h"

namespace frit::runtime {
namespace {

using graph::Node;
using graph::NodeRef;

std::vector<std::exception_ptr> failure_of_each(size_t outputs,
                                                const std::vector<BadIndex>& bad_indices) {
  std::vector<std::exception_ptr> failures(bad_indices.empty() ? 0 : outputs);
  for (const BadIndex& bad : bad_indices) {
    for (const int output : bad.outputs) {
      if (!failures[output]) {
        failures[output] = bad.error;
      }
    }
  }
  return failures;
}

void compute(Capture& capture) {
  StackMemory<1024> memory;
  std::pmr::vector<int64_t> sizes(&memory);
  const std::shared_ptr<const CachedProgram> cached = program_for(capture, sizes);
  const SizedProgram program(cached->program, sizes);
  std::pmr::vector<void*> addresses(&memory);
  std::pmr::vector<const graph::Buffer*> buffers(&memory);
  addresses.reserve(capture.inputs().size() + cached->arguments.size());
  buffers.reserve(capture.inputs().size());
  std::vector<std::shared_ptr<void>> copies;
  for (const Node* input : capture.inputs()) {
    buffers.push_back(input->buffer());
    addresses.push_back(buffers.back()->data);
    if (capture.is_stranded(*input)) {
      graph::Buffer copy = copy_buffer(*input, capture.device());
      addresses.back() = copy.data;
      copies.push_back(std::move(copy.storage));
    }
  }
  for (const int place : capture.set_aside()) {
    const Node& view = *capture.inputs()[place];
    const auto [begin, end] = graph::reach_of(view.shape, view.buffer()->strides);
    const int64_t size = size_of(view.dtype);
    copies.push_back(move_to_copy(addresses[place], begin * size, end * size, capture.device()));
  }
  for (const int place : cached->arguments) {
    addresses.push_back(&capture.constants()[place]->attributes.bits);
  }
  std::pmr::vector<graph::Buffer> results(capture.outputs().size(), &memory);
  const auto bad_indices = run_into_buffers(*program, addresses, buffers, results);
  capture.commit(results, failure_of_each(results.size(), bad_indices));
  throw_first(bad_indices);
}

/// Nodes that must be realized before others can be.
using Awaited = std::vector<NodeRef>;

Awaited try_compute(std::span<Node* const> nodes, Device device, Keep keep) {
  Capture capture(nodes, device, Capture::Purpose::Evaluate, keep);
  Awaited awaited;
  std::ranges::transform(capture.awaited(), std::back_inserter(awaited), NodeRef::share);
  if (awaited.empty() && !capture.outputs().empty()) {
    compute(capture);
  }
  return awaited;
}

/// Threads may both copy, and the first to finish sets the cell.
Awaited try_transfer(Node& node) {
  NodeRef source;  // it outlives the lock, since its release may call the user's deleter
  auto lock = acquire(Lock::Graph);
  if (!node.is_pending()) {
    return {};
  }
  source = node.operands()[0];
  lock.unlock();
  if (source->buffer() == nullptr) {
    return {source};
  }
  graph::Buffer buffer = transfer(source, node);
  lock.lock();
  if (node.is_pending()) {
    node.realize(std::move(buffer));
  }
  return {};
}

/// The nodes that kernels compute. The CPU comes last, lest it evaluate a portable value that a GPU
/// would then have to fetch.
auto by_device(std::span<Node* const> nodes) {
  const auto comes_before = [](Device a, Device b) {
    return std::pair(a.kind, a.ordinal) > std::pair(b.kind, b.ordinal);
  };
  std::map<Device, std::vector<Node*>, decltype(comes_before)> groups;
  for (Node* node : nodes) {
    if (!is_transfer(*node)) {
      groups[node->device].push_back(node);
    }
  }
  return groups;
}

/// Realizes the nodes, or else as many as it can and returns what the others wait for.
Awaited try_realize(std::span<Node* const> nodes, Keep keep) {
  const Device first = nodes.front()->device;
  if (std::ranges::all_of(
          nodes, [&](const Node* node) { return node->device == first && !is_transfer(*node); })) {
    return try_compute(nodes, first, keep);
  }
  Awaited awaited;
  for (Node* node : nodes) {
    if (is_transfer(*node)) {
      std::ranges::move(try_transfer(*node), std::back_inserter(awaited));
    }
  }
  for (const auto& [device, roots] : by_device(nodes)) {
    if (awaited.empty()) {
      awaited = try_compute(roots, device, keep);
    }
  }
  return awaited;
}

/// A value may cross between devices any number of times, so this does not recurse.
void realize_awaited(Awaited awaited, Keep keep) {
  std::vector<Awaited> stack{std::move(awaited)};
  while (!stack.empty()) {
    std::vector<Node*> nodes;
    std::ranges::transform(stack.back(), std::back_inserter(nodes), &NodeRef::get);
    if (Awaited earlier = try_realize(nodes, keep); earlier.empty()) {
      stack.pop_back();
    } else {
      stack.push_back(std::move(earlier));
    }
  }
}

/// The node that kernels must compute for `node` to have its value.
NodeRef before_transfers(Node* node) {
  const auto lock = acquire(Lock::Graph);
  while (is_transfer(*node) && node->is_pending()) {
    node = node->operands()[0].get();
  }
  return NodeRef::share(node);
}

}  // namespace

void evaluate(std::span<Node* const> nodes, std::string_view reader, Keep keep) {
  bool is_done = true;
  for (const Node* node : nodes) {
    if (node->is_traced()) {
      fail(
          "{}: cannot read a traced tensor, which has no value until its program runs: return it "
          "from the compiled function, and read the result",
          reader);
    }
    is_done &= node->buffer() != nullptr;
  }
  if (is_done) {
    return;
  }
  const ForkDelay delay;
  for (Awaited awaited; !(awaited = try_realize(nodes, keep)).empty();) {
    realize_awaited(std::move(awaited), keep);
  }
}

std::string explain(std::span<Node* const> nodes) {
  std::vector<NodeRef> held;
  std::vector<Node*> sources;
  for (Node* node : nodes) {
    sources.push_back(held.emplace_back(before_transfers(node)).get());
  }
  std::string text;
  for (const auto& [device, roots] : by_device(sources)) {
    const Capture capture(roots, device, Capture::Purpose::Explain, Keep::Updates);
    if (!capture.outputs().empty()) {
      const graph::Graph graph = capture.to_graph(capture.varying_constants());
      text += graph::is_mesh(device)
                  ? explain_on_mesh(graph, capture.inputs(), current_options(device))
                  : explain(graph, current_options(device));
    }
  }
  return text.empty() ? "nothing to compute: the values are in memory\n" : text;
}

}  // namespace frit::runtime
