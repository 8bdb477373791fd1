#include "schedule/memory/graph_order.h"

#include <algorithm>
#include <climits>

#include "graph/ir/shape.h"
#include "graph/rewrite/rewrite.h"
#include "graph/symbolic/symbolic.h"

namespace frit::schedule {
namespace {

using graph::Graph;
using graph::Op;

/// The user's order must save a fifth, as it may part stages that could fuse.
constexpr double kLeastSaving = 1.25;

/// Each instruction takes the least rank among its own and those of all that need it.
template <typename Rank>
std::vector<int> order_by(const Graph& graph, std::vector<Rank> ranks) {
  for (int position = graph.size() - 1; position >= 0; --position) {
    for (const int operand : graph[position].operands) {
      ranks[operand] = std::min(ranks[operand], ranks[position]);
    }
  }
  std::vector<int> order = graph::first_axes(graph.size());
  std::ranges::stable_sort(order, {}, [&](int position) { return ranks[position]; });
  return order;
}

std::vector<int> shallow_results_first(const Graph& graph) {
  std::vector<int> depths(graph.size());
  std::vector<std::pair<int, int>> ranks(graph.size(), {INT_MAX, 0});
  for (int position = 0; position < graph.size(); ++position) {
    for (const int operand : graph[position].operands) {
      depths[position] = std::max(depths[position], depths[operand] + 1);
    }
    if (graph[position].op == Op::Store) {
      const int stored = graph[position].operands[1];
      ranks[stored] = {depths[stored], stored};
    }
  }
  for (const graph::Output& output : graph.outputs) {
    ranks[output.instruction] = {depths[output.instruction], output.instruction};
  }
  return order_by(graph, std::move(ranks));
}

std::vector<int> as_built(const Graph& graph) {
  std::vector<int64_t> ranks(graph.size());
  std::ranges::transform(graph.instructions, ranks.begin(), &graph::Instruction::serial);
  return order_by(graph, std::move(ranks));
}

/// Of running one op after another, where views take no memory.
double peak_bytes(const Graph& graph, const std::vector<int>& order) {
  std::vector<int> owners = graph::first_axes(graph.size());
  std::vector<double> bytes(graph.size());
  std::vector<int> last_use(graph.size());
  for (int place = 0; place < graph.size(); ++place) {
    const int position = order[place];
    const graph::Instruction& each = graph[position];
    if (graph::is_view(each.op) && each.op != Op::Concat) {
      owners[position] = owners[each.operands[0]];
    } else if (!each.operands.empty()) {
      bytes[position] = static_cast<double>(graph::size_hint(each.shape.numel())) *
                        static_cast<double>(size_of(each.dtype));
    }
    last_use[owners[position]] = place;
    for (const int operand : each.operands) {
      last_use[owners[operand]] = place;
    }
  }
  for (const graph::Output& output : graph.outputs) {
    last_use[owners[output.instruction]] = graph.size() - 1;
  }
  std::vector<double> freed(graph.size());
  double live = 0;
  double peak = 0;
  for (int place = 0; place < graph.size(); ++place) {
    live += bytes[order[place]];
    freed[last_use[order[place]]] += bytes[order[place]];
    peak = std::max(peak, live);
    live -= freed[place];
  }
  return peak;
}

}  // namespace

Graph choose_order(Graph graph) {
  const std::vector<int> shallow = shallow_results_first(graph);
  const std::vector<int> built = as_built(graph);
  const bool saves = graph::is_symbolic(graph) ||
                     peak_bytes(graph, built) * kLeastSaving < peak_bytes(graph, shallow);
  return graph::rearranged(std::move(graph), saves ? built : shallow);
}

}  // namespace frit::schedule
