#include "fuzz/graphs/shrink.h"

#include <algorithm>
#include <ranges>

#include "graph/ir/shape.h"
#include "support/listing.h"

namespace frit::test {
namespace {

using graph::Node;
using graph::NodeRef;

/// Makes a case simpler, or returns false if it does not apply.
using Edit = std::function<bool(Case&)>;

/// `stand_in` takes the copies of the node's operands.
void replace_node(Case& test, const Node* old,
                  const std::function<NodeRef(const std::vector<NodeRef>&)>& stand_in) {
  const std::vector<NodeRef> roots =
      copy_graph(test.roots(), [&](const Node& node, const std::vector<NodeRef>& operands) {
        return &node == old ? stand_in(operands) : NodeRef();
      });
  for (size_t i = 0; i < roots.size(); ++i) {
    test.results[i].value = roots[i];
  }
}

/// A plain input with the value that the node has.
Case::Input input_like(Case test, const NodeRef& node) {
  test.results = {{node}};
  HostArray array = array_of(*node, Striding::RowMajor);
  array.fill(expected_values(test)[0]);
  return input_from(std::move(array));
}

void add_result_edits(const Case& test, std::vector<Edit>& edits) {
  for (size_t i = 0; i < test.results.size(); ++i) {
    edits.emplace_back([i](Case& edited) {
      edited.results.erase(edited.results.begin() + static_cast<int>(i));
      return !edited.results.empty();
    });
    for (const NodeRef& operand : test.results[i].value->operands()) {
      edits.emplace_back([i, operand](Case& edited) {
        edited.results[i] = {operand, edited.results[i].striding};
        return true;
      });
    }
    edits.emplace_back([i](Case& edited) {
      const Case::Result old = std::exchange(edited.results[i], {edited.results[i].value});
      return old.destination || old.striding != Striding::RowMajor;
    });
  }
}

void add_node_edits(const NodeRef& node, std::vector<Edit>& edits) {
  if (node->operands().empty()) {
    return;
  }
  edits.emplace_back([node](Case& edited) {
    edited.inputs.push_back(input_like(edited, node));
    replace_node(edited, node.get(), [&](auto&) { return edited.inputs.back().placeholder; });
    return true;
  });
  for (size_t i = 0; i < node->operands().size(); ++i) {
    const Node& operand = *node->operands()[i];
    if (operand.shape == node->shape && operand.dtype == node->dtype) {
      edits.emplace_back([node, i](Case& edited) {
        replace_node(edited, node.get(), [&](auto& operands) { return operands[i]; });
        return true;
      });
    }
  }
}

void add_setting_edits(const Case& test, std::vector<Edit>& edits) {
  for (size_t i = 0; i < test.inputs.size(); ++i) {
    edits.emplace_back([i](Case& edited) {
      Case::Input& input = edited.inputs[i];
      const NodeRef old = std::exchange(input.memory, input_like(edited, input.placeholder).memory);
      return std::exchange(input.donated, false) ||
             !graph::is_row_major(old->shape, old->buffer()->strides);
    });
    edits.emplace_back(
        [i](Case& edited) { return std::exchange(edited.inputs[i].is_constant, false); });
  }
  edits.emplace_back([](Case& edited) {
    const bool is_plain = std::ranges::none_of(edited.results, [](const Case::Result& result) {
      return result.destination || result.striding != Striding::RowMajor;
    });
    return is_plain && std::exchange(edited.route, Route::EvalTogether) != Route::EvalTogether;
  });
  edits.emplace_back([](Case& edited) { return std::exchange(edited.aliases_views, false); });
  edits.emplace_back([](Case& edited) { return std::exchange(edited.threads, 1) != 1; });
}

/// The boldest come first.
std::vector<Edit> edits_of(const Case& test) {
  std::vector<Edit> edits;
  add_result_edits(test, edits);
  const std::vector<Node*> nodes = nodes_under(test.roots());
  for (Node* node : std::views::reverse(nodes)) {
    add_node_edits(NodeRef::share(node), edits);
  }
  add_setting_edits(test, edits);
  return edits;
}

}  // namespace

Case shrink(Case test, const std::function<bool(const Case&)>& fails) {
  for (bool progressed = true; std::exchange(progressed, false);) {
    std::vector<Edit> edits = edits_of(test);
    for (size_t next = 0; next < edits.size();) {
      Case edited = test;
      const bool applies = edits[next](edited);
      edited.drop_unused_inputs();
      // Skipping a node can put an index out of range, which is rightly an error.
      if (applies && fails(edited) && is_valid(edited)) {
        test = std::move(edited);
        edits = edits_of(test);
        progressed = true;
      } else {
        ++next;
      }
    }
  }
  return test;
}

}  // namespace frit::test
