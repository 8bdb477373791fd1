#include "runtime/compile/trace.h"

#include "graph/ir/device.h"
#include "graph/ir/fail.h"
#include "runtime/eager/capture.h"
#include "runtime/eager/eval.h"
#include "runtime/memory/memory.h"

namespace frit::runtime {
namespace {

using graph::Node;
using graph::NodeRef;

[[noreturn]] void fail_to_share(std::string_view op, Device one, Device other) {
  fail(
      "{}: a program runs on one device, and this one would need {} and {}: move its inputs "
      "before it runs, and its results afterwards",
      op, one, other);
}

Device device_of(std::string_view op, std::span<Node* const> nodes) {
  const graph::DeviceChoice choice = graph::choose_device(nodes);
  if (choice.rival) {
    fail_to_share(op, choice.device, *choice.rival);
  }
  return choice.device;
}

/// Brings into memory what the program will read there.
void evaluate_inputs(std::string_view op, std::span<Node* const> roots, Device device) {
  const Capture first(roots, device, Capture::Purpose::Trace, Keep::Nothing);
  for (const Node* node : first.awaited()) {
    if (node->is_traced()) {
      fail_to_share(op, device,
                    node->device == device ? node->operands()[0]->device : node->device);
    }
  }
  evaluate(first.awaited(), op);
}

void evaluate_held(std::string_view op, std::span<Node* const> roots, Device device) {
  const Capture capture(roots, device, Capture::Purpose::Trace, Keep::Computed);
  evaluate(capture.outputs().subspan(roots.size()), op);
}

}  // namespace

Trace make_trace(std::string_view op, std::span<const NodeRef> placeholders,
                 std::span<const NodeRef> roots) {
  // The placeholders are walked first, which makes them the first inputs.
  std::vector<Node*> walked;
  for (const auto& nodes : {placeholders, roots}) {
    for (const NodeRef& node : nodes) {
      walked.push_back(node.get());
    }
  }
  const Device device = device_of(op, walked);
  evaluate_inputs(op, walked, device);
  evaluate_held(op, walked, device);

  const Capture capture(walked, device, Capture::Purpose::Trace, Keep::Nothing);
  const std::vector<int> scalars = capture.varying_constants();
  Trace trace{capture.to_graph(scalars), device};
  std::vector<graph::Output>& outputs = trace.graph.outputs;
  outputs.erase(outputs.begin(), outputs.begin() + std::ssize(placeholders));
  std::erase_if(outputs, [&](const graph::Output& output) {
    return trace.graph[output.instruction].op == graph::Op::Store;
  });
  for (Node* input : capture.inputs().subspan(placeholders.size())) {
    if (input->is_traced()) {
      fail("{}: a result depends on a {} placeholder of shape {} that is not an input: pass it in",
           op, input->dtype, input->shape);
    }
    trace.bound.push_back(
        capture.is_stranded(*input)
            ? Node::make(input->dtype, input->shape, copy_buffer(*input, device), device)
            : NodeRef::share(input));
    const graph::Buffer& buffer = *trace.bound.back()->buffer();
    trace.graph.inputs[placeholders.size() + trace.bound_addresses.size()].identity =
        buffer.is_borrowed ? 0 : reinterpret_cast<intptr_t>(buffer.data);
    trace.bound_addresses.push_back(buffer.data);
  }
  for (const int place : scalars) {
    trace.bound.push_back(NodeRef::share(capture.constants()[place]));
    trace.bound_addresses.push_back(&trace.bound.back()->attributes.bits);
  }
  return trace;
}

}  // namespace frit::runtime
