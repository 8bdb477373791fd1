#include "graph/sharding/partition.h"

#include <algorithm>

#include "graph/ir/shape.h"
#include "graph/rewrite/rewrite.h"
#include "graph/sharding/member_graph.h"
#include "graph/sharding/placement.h"
#include "graph/symbolic/symbolic.h"

namespace frit::graph {
namespace {

class Partitioner {
 public:
  Partitioner(const Placed& placed, const Members& members)
      : placed_(placed), graph_(placed.graph), members_(members), values_(graph_.size()) {}

  Partition run() && {
    const int last = count_phases() - 1;
    result_.slots = static_cast<int>(graph_.inputs.size()) + 1 + graph_.size();
    std::vector<bool> is_checked(graph_.size());
    for (int position = 0; position < graph_.size(); ++position) {
      is_checked[position] =
          checks_indices(position) ||
          std::ranges::any_of(graph_[position].operands, [&](int x) { return is_checked[x]; });
    }
    std::vector<Root> late_results;
    for (const Output& output : graph_.outputs) {
      const int position = output.instruction;
      const bool is_ready =
          is_stored(position) ||
          (is_collective(placed_, position) && arrives_in_order(collective_at(placed_, position)));
      values_[position].is_result |= is_ready;
      note_reader(position, last, last);
      const int slot = is_ready ? slot_of(position) : result_.slots++;
      late_results.insert(late_results.end(), is_ready ? 0 : 1, {position, slot});
      result_.results.push_back({slot, graph_[position].dtype, graph_[position].shape,
                                 placed_.shardings[position], is_checked[position]});
    }
    for (int position = graph_.size() - 1; position >= 0; --position) {
      const Value& value = values_[position];
      const int phase = value.first - (is_collective(placed_, position) ? 1 : 0);
      const bool is_computed_once = is_stored(position) || phase != value.first;
      for (const int operand : graph_[position].operands) {
        note_reader(operand, phase, is_computed_once ? phase : value.last);
      }
      result_.may_fail_apart |= checks_indices(position) && !placed_.shardings[position].is_whole();
    }
    for (int phase = 0; phase <= last; ++phase) {
      add_phase(phase, phase == last ? late_results : std::vector<Root>());
    }
    return std::move(result_);
  }

 private:
  struct Value {
    /// The phases that read it.
    int first = INT32_MAX;
    int last = 0;
    bool is_result = false;
  };

  int slot_of(int position) const {
    return static_cast<int>(graph_[position].op == Op::Buffer
                                ? graph_[position].attributes.bits
                                : graph_.inputs.size() + 1 + position);
  }

  /// Otherwise each phase that reads it computes it, since that takes no more memory traffic.
  bool is_stored(int position) const {
    const Instruction& self = graph_[position];
    const auto bytes = [](const Instruction& x) {
      return size_hint(x.shape.numel()) * size_of(x.dtype);
    };
    if (!is_elementwise(self.op)) {
      return info(self.op).kind == OpKind::Other && self.op != Op::Copy;
    }
    return std::ranges::any_of(self.operands,
                               [&](int x) { return bytes(graph_[x]) >= bytes(self); });
  }

  bool checks_indices(int position) const {
    const Instruction& self = graph_[position];
    const auto is_computed = [&](int x) {
      return graph_[x].shape.empty() && !known_value(graph_[x]);
    };
    return self.op == Op::Gather || self.op == Op::Scatter ||
           ((self.op == Op::Slice || self.op == Op::Update) &&
            std::ranges::any_of(self.operands, is_computed));
  }

  int count_phases() const {
    std::vector<int> depths(graph_.size() + 1);
    for (int position = 0; position < graph_.size(); ++position) {
      for (const int operand : graph_[position].operands) {
        depths[position] = std::max(depths[position], depths[operand]);
      }
      depths[position] += is_collective(placed_, position) ? 1 : 0;
    }
    return std::ranges::max(depths) + 1;
  }

  void note_reader(int position, int first, int last) {
    values_[position].first = std::min(values_[position].first, first);
    values_[position].last = std::max(values_[position].last, last);
  }

  void add_phase(int number, std::vector<Root> roots) {
    Phase& phase = result_.phases.emplace_back();
    std::vector<bool> is_needed(graph_.size());
    std::ranges::for_each(roots, [&](const auto& root) { is_needed[root.position] = true; });
    std::vector<Step> steps;
    for (int position = graph_.size() - 1; position >= 0; --position) {
      const auto& [first, last, is_result] = values_[position];
      const bool travels = is_collective(placed_, position);
      if (travels && first == number) {
        phase.collectives.emplace_back(slot_of(position), collective_at(placed_, position));
      } else if (travels && first == number + 1) {
        roots.push_back({position, slot_of(position), true});
        is_needed[graph_[position].operands[0]] = true;
      } else if (is_stored(position) && first == number && (is_result || last > number)) {
        roots.push_back({position, slot_of(position)});
        is_needed[position] = true;
      }
      if (!is_needed[position]) {
        continue;
      }
      const bool is_input =
          travels || graph_[position].op == Op::Buffer || (is_stored(position) && first < number);
      steps.push_back({position, is_input});
      if (!is_input) {
        std::ranges::for_each(graph_[position].operands, [&](int x) { is_needed[x] = true; });
      }
    }
    std::ranges::reverse(steps);
    for (const auto& [position, is_input] : steps) {
      const bool is_spent = values_[position].last == number && !values_[position].is_result;
      phase.inputs.insert(phase.inputs.end(), is_input ? 1 : 0, slot_of(position));
      phase.spent.insert(phase.spent.end(), is_input && is_spent ? 1 : 0, slot_of(position));
    }
    phase.inputs.push_back(static_cast<int>(graph_.inputs.size()));
    std::ranges::transform(roots, std::back_inserter(phase.outputs), &Root::slot);
    for (int local = 0; local < std::ssize(members_.devices) && !roots.empty(); ++local) {
      phase.graphs.push_back(graph_of_member(placed_, steps, roots, members_.first + local));
    }
  }

  const Placed& placed_;
  const Graph& graph_;
  const Members& members_;
  std::vector<Value> values_;
  Partition result_;
};

}  // namespace

Partition partition(const Graph& graph, std::span<const Sharding> inputs, const Members& members) {
  const Placed placed = place(simplify(graph), inputs, members.count);
  return Partitioner(placed, members).run();
}

}  // namespace frit::graph
