#include "runtime/trace.h"

#include "graph/fail.h"
#include "runtime/capture.h"
#include "runtime/eval.h"

namespace frit::runtime {
namespace {

using graph::Node;
using graph::NodeRef;

void evaluate_held(std::string_view op, std::span<Node* const> roots) {
  const Capture capture(roots, Capture::Purpose::Trace, Keep::Computed);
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
  evaluate_held(op, walked);

  const Capture capture(walked, Capture::Purpose::Trace, Keep::Nothing);
  const std::vector<int> scalars = capture.varying_constants();
  Trace trace{capture.to_graph(scalars)};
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
    trace.bound.push_back(NodeRef::share(input));
    trace.bound_addresses.push_back(input->buffer()->data);
  }
  for (const int place : scalars) {
    trace.bound.push_back(NodeRef::share(capture.constants()[place]));
    trace.bound_addresses.push_back(&trace.bound.back()->attributes.bits);
  }
  return trace;
}

}  // namespace frit::runtime
