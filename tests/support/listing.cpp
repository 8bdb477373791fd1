#include "support/listing.h"

#include <unordered_map>
#include <unordered_set>

#include "graph/ir/fail.h"
#include "graph/ir/shape.h"

namespace frit::test {
namespace {

using graph::Node;
using graph::Op;

constexpr size_t kMostLines = 200;

std::string attributes_of(const Node& node) {
  if (node.buffer() != nullptr) {
    return fmt::format(" strides=[{}]", fmt::join(node.buffer()->strides, ", "));
  }
  const graph::Attributes& attributes = node.attributes;
  std::string text;
  if (node.op == Op::Constant) {
    text += " " + graph::format_bits(attributes.bits, node.dtype);
  }
  if (node.op == Op::Reduce || node.op == Op::ArgReduce || node.op == Op::Scan ||
      node.op == Op::Scatter) {
    text += fmt::format(" by {}", graph::info(attributes.combiner).name);
  }
  const auto add_list = [&](std::string_view name, const auto& list) {
    text += list.empty() ? "" : fmt::format(" {}=[{}]", name, fmt::join(list, ", "));
  };
  add_list("axes", attributes.axes);
  add_list("steps", attributes.steps);
  add_list("offsets", attributes.offsets);
  text += attributes.descending ? " descending" : "";
  text += attributes.wrap_negative ? " wrap_negative" : "";
  text += attributes.varying ? " varying" : "";
  return text;
}

}  // namespace

std::vector<Node*> nodes_under(std::span<const graph::NodeRef> roots) {
  std::vector<Node*> order;
  std::unordered_set<const Node*> seen;
  std::vector<std::pair<Node*, size_t>> path;  // each node, and how many of its operands are done
  const auto enter = [&](const graph::NodeRef& node) {
    if (seen.insert(node.get()).second) {
      path.emplace_back(node.get(), 0);
    }
  };
  for (const graph::NodeRef& root : roots) {
    for (enter(root); !path.empty();) {
      auto& [node, done] = path.back();
      if (done < node->operands().size()) {
        enter(node->operands()[done++]);
      } else {
        order.push_back(node);
        path.pop_back();
      }
    }
  }
  return order;
}

graph::Graph graph_of(std::span<const graph::NodeRef> roots) {
  graph::Graph graph;
  std::unordered_map<const Node*, int> positions;
  for (const Node* node : nodes_under(roots)) {
    graph::Instruction instruction{*node};
    for (const graph::NodeRef& operand : node->operands()) {
      instruction.operands.push_back(positions[operand.get()]);
    }
    if (node->op == Op::Buffer) {
      instruction.attributes.bits = graph.inputs.size();
      graph.inputs.emplace_back();
    }
    positions[node] = instruction.source = graph.size();
    graph.instructions.push_back(std::move(instruction));
  }
  for (const graph::NodeRef& root : roots) {
    if (root->op != Op::Store) {
      graph.outputs.push_back({positions[root.get()], graph::row_major_strides(root->shape)});
    }
  }
  return graph;
}

std::string listing_of(std::span<const graph::NodeRef> roots,
                       const std::function<std::string(const Node&)>& note) {
  const std::vector<Node*> nodes = nodes_under(roots);
  if (nodes.size() > kMostLines) {
    return fmt::format("  ({} nodes)\n", nodes.size());
  }
  std::unordered_map<const Node*, std::string> names;
  const auto names_of = [&](std::span<const graph::NodeRef> list) {
    std::vector<std::string> found;
    for (const graph::NodeRef& node : list) {
      found.push_back(names.at(node.get()));
    }
    return fmt::format("({})", fmt::join(found, ", "));
  };
  std::string text;
  for (const Node* node : nodes) {
    const std::string name = fmt::format("%{}", names.size());
    names[node] = name;
    text += fmt::format("  {} = {}{}{} : {} {}{}\n", name,
                        graph::info(node->is_pending() ? node->op : Op::Buffer).name,
                        node->operands().empty() ? "" : names_of(node->operands()),
                        attributes_of(*node), node->dtype, node->shape, note ? note(*node) : "");
  }
  return text + fmt::format("  roots {}\n", names_of(roots));
}

}  // namespace frit::test
