#include "reference/reference.h"

#include <algorithm>
#include <unordered_map>

#include "graph/ir/build.h"
#include "graph/ir/fail.h"
#include "reference/primitives.h"
#include "runtime/eager/eval.h"
#include "support/gpu.h"
#include "support/host_array.h"
#include "support/listing.h"
#include "support/offsets.h"

namespace frit::test {
namespace {

using graph::Node;
using graph::NodeRef;

std::string index_text(int64_t flat, const Shape& shape) {
  Shape index = shape;
  for (int axis = shape.rank() - 1; axis >= 0; --axis) {
    index[axis] = flat % shape[axis];
    flat = flat / shape[axis];
  }
  return to_string(index);
}

}  // namespace

std::vector<Estimates> reference_values(std::span<const NodeRef> roots, const Bindings& bindings) {
  struct Value {
    Estimates elements;
    int readers = 0;
  };
  const std::vector<Node*> nodes = nodes_under(roots);
  std::unordered_map<const Node*, Value> values;
  const auto count_readers = [&](std::span<const NodeRef> read, int change) {
    for (const NodeRef& node : read) {
      values[node.get()].readers += change;
      if (values[node.get()].readers == 0) {
        values.erase(node.get());
      }
    }
  };
  count_readers(roots, 1);
  for (const Node* node : nodes) {
    count_readers(node->operands(), 1);
  }

  for (const Node* node : nodes) {
    const Node& source = bindings.contains(node) ? *bindings.at(node) : *node;
    source.rethrow_failure();
    std::vector<const Estimates*> operands;
    for (const NodeRef& operand : node->operands()) {
      operands.push_back(&values[operand.get()].elements);
    }
    values[node].elements =
        source.is_pending() ? estimate_node(*node, operands) : elements_of(source);
    count_readers(node->operands(), -1);
  }

  std::vector<Estimates> results;
  for (const NodeRef& root : roots) {
    results.push_back(values[root.get()].elements);
  }
  return results;
}

Estimates elements_of(const Node& node) {
  const graph::Buffer* buffer = node.buffer();
  expect(buffer != nullptr, "an evaluated node is in memory");
  if (node.device.kind == DeviceKind::Mesh) {
    const NodeRef whole =
        graph::copy(Node::make(node.dtype, node.shape, *buffer, node.device), Device::cpu());
    Node* root = whole.get();
    runtime::evaluate({&root, 1}, "eval");
    return elements_of(*whole);
  }
  if (node.device.kind == DeviceKind::Cuda) {
    const NodeRef memory =
        HostArray(node.dtype, node.shape, buffer->strides, Alignment::AgainstStart).node();
    copy_back(node, *memory);
    return elements_of(*memory);
  }
  const int64_t size = size_of(node.dtype);
  Estimates elements;
  elements.reserve(node.shape.numel());
  for (const int64_t offset : offsets_of(node.shape, buffer->strides)) {
    elements.push_back(load_element(buffer->data + offset * size, node.dtype));
  }
  return elements;
}

std::string describe_mismatch(const Estimates& expected, const Node& actual) {
  constexpr int kMostShown = 6;
  const Estimates elements = elements_of(actual);
  if (elements.size() != expected.size()) {
    return fmt::format("it has {} elements, not {}\n", elements.size(), expected.size());
  }
  std::string shown;
  int64_t wrong = 0;
  for (int64_t i = 0; i < std::ssize(elements); ++i) {
    if (!admits(expected[i], elements[i], actual.dtype) && ++wrong <= kMostShown) {
      shown +=
          fmt::format("  {} is {}, not {}\n", index_text(i, actual.shape),
                      to_string(elements[i], actual.dtype), to_string(expected[i], actual.dtype));
    }
  }
  return wrong == 0 ? ""
                    : fmt::format("{} of {} elements of {} {} differ:\n{}", wrong, elements.size(),
                                  actual.dtype, actual.shape, shown);
}

int64_t count_unknown(const Estimates& estimates) {
  return std::ranges::count(estimates, false, &Estimate::known);
}

}  // namespace frit::test
