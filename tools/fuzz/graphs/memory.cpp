#include "fuzz/graphs/memory.h"

#include <algorithm>
#include <map>
#include <numeric>
#include <optional>

#include "fuzz/graphs/device.h"
#include "fuzz/graphs/program.h"
#include "fuzz/graphs/resize.h"
#include "graph/ir/fail.h"
#include "graph/symbolic/symbolic.h"
#include "support/dice.h"
#include "support/listing.h"
#include "support/settings.h"

namespace frit::test {
namespace {

using graph::Node;
using graph::NodeRef;
using graph::Op;

constexpr double kMegabyte = 1 << 20;
/// Packed operands are rounded up to whole tiles, and each thread has scratch of its own.
constexpr double kMostTimesEager = 2;
constexpr double kSpareBytes = 32 * kMegabyte;

double bytes_of(const Shape& shape, DType dtype) {
  auto bytes = static_cast<double>(size_of(dtype));
  for (const Dim& extent : shape) {
    bytes *= static_cast<double>(extent.value());
  }
  return bytes;
}

double bytes_of(const Node& node) { return bytes_of(node.shape, node.dtype); }

/// Whether strides can express it.
bool shares_memory(const Node& node) {
  if (node.op == Op::Reshape) {
    const Node& source = *node.operands()[0];
    return source.op == Op::Reshape ? shares_memory(source) : !shares_memory(source);
  }
  return graph::is_view(node.op) && node.op != Op::Pad && node.op != Op::Concat;
}

/// A library copies the operands of a product into a layout of its own. A sort moves the values and
/// their positions between two copies.
double workspace_of(const Node& node) {
  const auto& operands = node.operands();
  if (node.op == Op::Contract) {
    return bytes_of(*operands[0]) + bytes_of(*operands[1]);
  }
  if (node.op == Op::Sort) {
    return 2 * (bytes_of(*operands[0]) + bytes_of(operands[0]->shape, DType::Int64));
  }
  return 0;
}

/// Each op allocates its result, which lives until its last reader has run.
double peak_bytes_op_by_op(const Case& test) {
  const std::vector<NodeRef> roots = test.roots();
  const std::vector<Node*> nodes = nodes_under(roots);
  std::map<const Node*, size_t> owners;
  std::vector<size_t> last_reads(nodes.size());
  for (size_t step = 0; step < nodes.size(); ++step) {
    const Node& node = *nodes[step];
    owners[&node] = shares_memory(node) ? owners[node.operands()[0].get()] : step;
    for (const NodeRef& operand : node.operands()) {
      last_reads[owners[operand.get()]] = step;
    }
  }
  // A result is in memory of its own, though it be a view.
  double copies = 0;
  for (const NodeRef& root : roots) {
    last_reads[owners[root.get()]] = nodes.size();
    copies += shares_memory(*root) ? bytes_of(*root) : 0;
  }
  double peak = 0;
  for (size_t step = 0; step < nodes.size(); ++step) {
    double held = workspace_of(*nodes[step]);
    for (size_t made = 0; made <= step; ++made) {
      held +=
          nodes[made]->op != Op::Buffer && last_reads[made] >= step ? bytes_of(*nodes[made]) : 0;
    }
    peak = std::max(peak, held);
  }
  return peak + copies;
}

/// Symbols add padding under windows that these sizes may not need. An op that pads copies even
/// then. It gives nothing if the formula of some shape overflows, so that the sizes are not valid.
std::optional<double> idle_padding(const Case& test, const Shape& symbols,
                                   const std::vector<int64_t>& sizes) {
  graph::Substitution at_sizes([&](const Dim& symbol) {
    return sizes[std::ranges::find(symbols, symbol) - symbols.begin()];
  });
  const std::vector<NodeRef> roots = resized(test, symbols).roots();
  std::map<const Node*, double> bytes;
  double most = 0;
  for (const Node* node : nodes_under(roots)) {
    try {
      bytes[node] = bytes_of(at_sizes(node->shape), node->dtype);
    } catch (const Error&) {
      return std::nullopt;
    }
    if (node->op == Op::Window && node->operands()[0]->op == Op::Pad) {
      most = std::max(most, bytes[node->operands()[0].get()]);
    }
  }
  return most;
}

/// Where windows slide along the axes of an input, those are the sizes that a user would vary.
Case with_sliding_extents(Case test) {
  std::vector<int64_t> extents;
  for (const Node* node : nodes_under(test.roots())) {
    const Node* source = node;
    while (source->op == Op::Window || source->op == Op::Pad) {
      source = source->operands()[0].get();
    }
    if (node->op == Op::Window && source->op == Op::Buffer &&
        node->attributes.axes[0] < source->shape.rank()) {
      const int64_t extent = source->shape[node->attributes.axes[0]];
      if (extent > 3 && std::ranges::count(extents, extent) == 0) {
        extents.push_back(extent);
      }
    }
  }
  test.resizable = extents.empty() ? test.resizable : extents;
  return test;
}

/// Grows some of the extents until the case holds much, or would take minutes to read.
std::vector<int64_t> large_sizes(const Case& test, Dice& dice) {
  const double wanted = dice.one_of({64, 256, 1024}) * kMegabyte;
  // The other extents of an empty tensor have a limit too.
  const auto is_huge = [&](const NodeRef& node) {
    Shape extents = node->shape;
    std::erase(extents, 0);
    return bytes_of(extents, node->dtype) > 4 * wanted;
  };
  const int stays = dice.below(2 * std::ssize(test.resizable));
  std::vector<int64_t> sizes = test.resizable;
  for (int round = 0; round < 40; ++round) {
    const Case instance = resized(test, Shape(sizes));
    if (peak_bytes_op_by_op(instance) > wanted ||
        std::ranges::any_of(nodes_under(instance.roots()), is_huge, &NodeRef::share) ||
        std::ranges::any_of(instance.inputs, is_huge, &Case::Input::placeholder)) {
      break;
    }
    const int chosen = dice.below(std::ssize(sizes));
    if (sizes[chosen] < (1 << 24) && (chosen != stays || sizes.size() == 1)) {
      sizes[chosen] = 2 * sizes[chosen] + dice.between(0, 1);
    }
  }
  return sizes;
}

}  // namespace

std::string excess_of_memory(const Case& given) {
  const Case test = with_sliding_extents(with_extents_in_use(given));
  if (test.resizable.empty()) {
    return "";
  }
  const ScopedSettings settings({.fusion = test.fusion, .threads = test.threads});
  Dice dice(std::accumulate(test.resizable.begin(), test.resizable.end(), int64_t{0}));
  Shape symbols;
  for (const int64_t extent : test.resizable) {
    symbols.push_back(size_symbol(fmt::format("was{}", extent)));
  }
  std::optional<Program> general;
  if (dice.percent(60)) {
    general = program_of(on_default_device(resized(test, symbols)), symbols);
  }
  for (int rounds = general ? 4 : 1; rounds > 0; --rounds) {
    const std::vector<int64_t> sizes = large_sizes(test, dice);
    const Case instance = resized(test, Shape(sizes));
    const std::optional<double> padding = general ? idle_padding(test, symbols, sizes) : 0;
    if (!padding) {
      continue;
    }
    const double eager = peak_bytes_op_by_op(instance) + *padding;
    const auto arena =
        static_cast<double>(general ? general->arena_bytes(sizes)
                                    : program_of(on_default_device(instance)).arena_bytes());
    if (arena > kMostTimesEager * eager + kSpareBytes) {
      return fmt::format(
          "with the {} {} in place of {}, the arena has {:.0f} MB, and op by op "
          "{:.0f} MB would do\n",
          general ? "symbols" : "numbers", Shape(sizes), Shape(test.resizable), arena / kMegabyte,
          eager / kMegabyte);
    }
  }
  return "";
}

}  // namespace frit::test
