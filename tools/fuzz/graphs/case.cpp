#include "fuzz/graphs/case.h"

#include <algorithm>
#include <array>
#include <map>

#include "graph/ir/build.h"
#include "graph/ir/fail.h"
#include "support/listing.h"

namespace frit::test {
namespace {

using graph::Node;
using graph::NodeRef;

std::string note_on(const Case& test, const Node& node) {
  constexpr int64_t kMostValuesShown = 8;
  std::string note;
  for (const Case::Input& input : test.inputs) {
    if (input.placeholder.get() != &node) {
      continue;
    }
    const graph::Buffer& buffer = *input.memory->buffer();
    note += fmt::format(" strides=[{}] at {}{}{}", fmt::join(buffer.strides, ", "),
                        fmt::ptr(buffer.data), input.donated ? " donated" : "",
                        input.is_constant ? " constant" : "");
    if (node.shape.numel() <= kMostValuesShown) {
      for (const Estimate& element : elements_of(*input.memory)) {
        note += ' ' + to_string(element, node.dtype);
      }
    }
  }
  for (size_t i = 0; i < test.results.size(); ++i) {
    const Case::Result& result = test.results[i];
    if (result.destination.get() == &node) {
      note += fmt::format("  (overwritten by result {})", i);
    }
    if (result.value.get() == &node) {
      note += fmt::format("  (result {}, {})", i, to_string(result.striding));
    }
  }
  return note;
}

std::vector<NodeRef> roots_and_destinations(const Case& test) {
  std::vector<NodeRef> nodes = test.roots();
  for (const Case::Result& result : test.results) {
    if (result.destination) {
      nodes.push_back(result.destination);
    }
  }
  return nodes;
}

}  // namespace

std::vector<NodeRef> Case::roots() const {
  std::vector<NodeRef> nodes(results.size());
  std::ranges::transform(results, nodes.begin(), &Result::value);
  return nodes;
}

const Case::Input& Case::input_of(const Node& placeholder) const {
  return *std::ranges::find(inputs, &placeholder,
                            [](const Input& input) { return input.placeholder.get(); });
}

void Case::drop_unused_inputs() {
  const std::vector<Node*> used = nodes_under(roots_and_destinations(*this));
  std::erase_if(inputs, [&](const Input& input) {
    return std::ranges::count(used, input.placeholder.get()) == 0;
  });
}

std::vector<Estimates> expected_values(const Case& test) {
  Bindings bindings;
  for (const Case::Input& input : test.inputs) {
    bindings[input.placeholder.get()] = input.memory;
  }
  return reference_values(test.roots(), bindings);
}

bool is_valid(const Case& test) {
  try {
    expected_values(test);
    return true;
  } catch (const IndexError&) {
    return false;
  }
}

std::string to_string(const Case& test) {
  constexpr std::array kRoutes{"one eval", "an eval for each result", "compile", "a Program",
                               "a small machine"};
  return fmt::format("{} by {}{}, {} threads:\n{}", test.fusion ? "fused" : "unfused",
                     kRoutes[static_cast<size_t>(test.route)],
                     test.aliases_views ? ", views of inputs aliased" : "",
                     test.threads ? fmt::to_string(*test.threads) : "default",
                     listing_of(roots_and_destinations(test),
                                [&](const Node& node) { return note_on(test, node); }));
}

Case with_row_major_inputs(Case test) {
  for (Case::Input& input : test.inputs) {
    HostArray array = array_of(*input.memory, Striding::RowMajor);
    array.fill(elements_of(*input.memory));
    input.memory = input_from(std::move(array)).memory;
  }
  return test;
}

Case with_other_arguments(Case test) {
  for (Case::Input& input : test.inputs) {
    if (!input.is_constant) {
      Estimates values = elements_of(*input.memory);
      std::ranges::reverse(values);
      HostArray array = writable_copy(*input.memory);
      array.fill(values);
      input.memory = input_from(std::move(array)).memory;
    }
  }
  return test;
}

Case with_other_constants(Case test) {
  const auto changed = [](const Node& node, const std::vector<NodeRef>& /*operands*/) -> NodeRef {
    if (node.op != graph::Op::Constant || !is_floating(node.dtype)) {
      return {};
    }
    const auto old = graph::from_bits(node.attributes.bits, node.dtype).to<double>();
    return graph::constant(old + 1, node.dtype, node.attributes.varying);
  };
  const std::vector<NodeRef> roots = copy_graph(test.roots(), changed);
  for (size_t i = 0; i < roots.size(); ++i) {
    test.results[i].value = roots[i];
  }
  return test;
}

Dim count_products(const Node& node) {
  if (node.op != graph::Op::Contract) {
    return 0;
  }
  const auto reduced = node.operands()[1]->shape.begin() + node.attributes.axes[0];
  return node.shape.numel() * Shape(reduced, reduced + node.attributes.axes[1]).numel();
}

HostArray array_of(const Node& like, Striding striding) {
  return {like.dtype, like.shape, strides_for(like.shape, striding),
          striding == Striding::Unaligned ? Alignment::Odd : Alignment::AgainstEnd};
}

HostArray writable_copy(const Node& memory) {
  HostArray copy(memory.dtype, memory.shape, memory.buffer()->strides, Alignment::AgainstEnd);
  copy.fill(elements_of(memory));
  return copy;
}

Case::Input input_from(HostArray array) {
  array.freeze();
  const NodeRef memory = array.node();
  return {graph::placeholder(memory->dtype, memory->shape), memory};
}

std::vector<NodeRef> copy_graph(std::span<const NodeRef> roots, const Replace& replace) {
  std::map<const Node*, NodeRef> copies;
  const auto copies_of = [&](std::span<const NodeRef> nodes) {
    std::vector<NodeRef> found;
    for (const NodeRef& node : nodes) {
      found.push_back(copies.at(node.get()));
    }
    return found;
  };
  for (Node* node : nodes_under(roots)) {
    const std::vector<NodeRef> operands = copies_of(node->operands());
    NodeRef copy = replace(*node, operands);
    if (!copy) {
      copy = node->op == graph::Op::Buffer ? NodeRef::share(node) : Node::make(*node, operands);
    }
    copies[node] = copy;
  }
  return copies_of(roots);
}

}  // namespace frit::test
