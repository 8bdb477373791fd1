#include "graph/sharding/placement.h"

#include <algorithm>

#include "graph/sharding/cuts.h"
#include "graph/symbolic/symbolic.h"

namespace frit::graph {
namespace {

void add_once(std::vector<Sharding>& list, const Sharding& sharding) {
  if (std::ranges::count(list, sharding) == 0) {
    list.push_back(sharding);
  }
}

Sharding settled(const Sharding& sharding) { return sharding.is_partial() ? Sharding() : sharding; }

class Placer {
 public:
  Placer(const Graph& graph, int members)
      : graph_(graph), members_(members), values_(graph.size()) {}

  Placed place(std::span<const Sharding> inputs) && {
    for (const Instruction& instruction : graph_.instructions) {
      std::ranges::for_each(instruction.operands, [&](int operand) { ++values_[operand].uses; });
    }
    std::ranges::for_each(graph_.outputs,
                          [&](auto& output) { ++values_[output.instruction].uses; });
    for (int position = 0; position < graph_.size(); ++position) {
      const Instruction& self = graph_[position];
      values_[position].cut = self.op == Op::Buffer ? Cut{{}, inputs[self.attributes.bits]}
                              : self.op == Op::Copy ? cut_of_copy(self)
                                                    : best_cut(self);
      note_wants(position);
    }
    push_splits_down();
    return emit();
  }

 private:
  struct Value {
    Cut cut;
    int uses = 0;
    /// The shardings that its readers need.
    std::vector<Sharding> wants;
    /// Its positions in the placed graph: as it is computed, and then in other shardings.
    std::vector<int> forms;
  };

  const Sharding& sharding_of(int position) const { return values_[position].cut.result; }

  void note_wants(int position) {
    const Cut& cut = values_[position].cut;
    for (size_t n = 0; n < cut.operands.size(); ++n) {
      add_once(values_[graph_[position].operands[n]].wants, cut.operands[n]);
    }
  }

  Cut cut_of_copy(const Instruction& self) const {
    const Sharding target = self.operands.size() == 2 ? settled(sharding_of(self.operands[1]))
                                                      : sharding_asked_by(self);
    return {{target}, target};
  }

  /// Partial sums that nothing else reads can be added up further before they travel.
  bool stays_partial(const Instruction& self) const {
    const auto is_open_sum = [&](int operand) {
      return sharding_of(operand).is_partial() && sharding_of(operand).combiner == Op::Add &&
             values_[operand].uses == 1 &&
             (!is_elementwise(self.op) || graph_[operand].shape == self.shape);
    };
    const bool is_linear = self.op == Op::Add || self.op == Op::Reshape || self.op == Op::Permute ||
                           (self.op == Op::Reduce && self.attributes.combiner == Op::Add);
    return is_linear && std::ranges::all_of(self.operands, is_open_sum);
  }

  /// The collectives that it adds, and the bytes of the operands that it moves.
  std::pair<int, double> cost_of(const Instruction& self, const Cut& cut) const {
    const auto bytes = [](const Instruction& x) {
      return static_cast<double>(size_hint(x.shape.numel())) * size_of(x.dtype);
    };
    // A partial Gather divides no work, so it pays only if its result is the smaller thing to move.
    const bool is_partial = cut.result.is_partial();
    std::pair<int, double> cost{is_partial ? 1 : 0,
                                is_partial && self.op == Op::Gather ? 2 * bytes(self) : 0};
    for (size_t n = 0; n < cut.operands.size(); ++n) {
      const int operand = self.operands[n];
      const auto serves = [&](const Sharding& had) {
        return had.is_whole() || had == cut.operands[n];
      };
      if (sharding_of(operand).is_split() && !serves(sharding_of(operand)) &&
          std::ranges::none_of(values_[operand].wants, serves)) {
        ++cost.first;
        cost.second += bytes(graph_[operand]) / (cut.operands[n].is_whole() ? 1 : members_);
      }
    }
    return cost;
  }

  Cut best_cut(const Instruction& self) const {
    const auto all_as = [&](const Sharding& sharding) {
      return Cut{std::vector(self.operands.size(), sharding), sharding};
    };
    if (stays_partial(self)) {
      return all_as(sharding_of(self.operands[0]));
    }
    std::vector<Cut> cuts;
    for (int n = 0; n < std::ssize(self.operands); ++n) {
      if (const Sharding& had = sharding_of(self.operands[n]); had.is_split()) {
        std::ranges::move(cuts_with(graph_, self, n, had), std::back_inserter(cuts));
      }
    }
    cuts.push_back(all_as({}));
    return std::ranges::min(cuts, {}, [&](const Cut& cut) { return cost_of(self, cut); });
  }

  /// A whole value of which each member reads only its part is computed in parts. Values that no
  /// output needs are left with no wants.
  void push_splits_down() {
    std::ranges::for_each(values_, [](Value& value) { value.wants.clear(); });
    for (const Output& output : graph_.outputs) {
      add_once(values_[output.instruction].wants, settled(sharding_of(output.instruction)));
    }
    for (int position = graph_.size() - 1; position >= 0; --position) {
      const Instruction& self = graph_[position];
      auto& [cut, uses, wants, forms] = values_[position];
      const auto is_split = [&](int operand) { return sharding_of(operand).is_split(); };
      if (cut.result.is_whole() && wants.size() == 1 && wants[0].is_split() &&
          std::ranges::none_of(self.operands, is_split)) {
        if (std::vector<Cut> cuts = cuts_with(graph_, self, kResult, wants[0]); !cuts.empty()) {
          cuts[0].operands.resize(cut.operands.size());
          cut = std::move(cuts[0]);
        }
      }
      if (!wants.empty()) {
        note_wants(position);
      }
    }
  }

  int add(Instruction instruction, const Sharding& sharding) {
    placed_.graph.instructions.push_back(std::move(instruction));
    placed_.shardings.push_back(sharding);
    return placed_.graph.size() - 1;
  }

  /// An op on a value of the placed graph, whose dtype and origin it takes.
  int add(Op op, int operand, const Shape& shape, const Sharding& sharding,
          Attributes attributes = {}) {
    const Instruction& x = placed_.graph[operand];
    return add({{op, x.dtype, x.device, shape, std::move(attributes)},
                {operand},
                x.origin,
                x.source,
                x.serial},
               sharding);
  }

  /// The engines only add wide numbers to a whole. Otherwise the members' values are the rows of
  /// one value, which moves and is then reduced.
  int combine(int partial, const Sharding& want) {
    const Instruction x = placed_.graph[partial];
    const Op combiner = placed_.shardings[partial].combiner;
    if (want.is_whole() && combiner == Op::Add && size_of(x.dtype) >= 4) {
      return add(Op::Copy, partial, x.shape, want);
    }
    Shape shape = x.shape;
    shape.insert(shape.begin(), members_);
    Sharding shifted = want;
    shifted.axis += want.is_split() ? 1 : 0;
    const int rows = add(Op::Expand, partial, shape, even_split(shape, 0, members_));
    return add(Op::Reduce, add(Op::Copy, rows, shape, shifted), x.shape, want,
               {.axes = {0}, .combiner = combiner});
  }

  /// Whether a partial value holds a table's elements. A Reduce would turn their -0 into 0.
  bool is_looked_up(int position) const {
    const Instruction& self = graph_[position];
    return self.op == Op::Gather ||
           (self.op != Op::Reduce && stays_partial(self) &&
            std::ranges::all_of(self.operands, [&](int each) { return is_looked_up(each); }));
  }

  int form_of(int position, const Sharding& want) {
    Value& value = values_[position];
    const auto known =
        std::ranges::find(value.forms, want, [&](int form) { return placed_.shardings[form]; });
    if (known != value.forms.end()) {
      return *known;
    }
    const Instruction& self = graph_[position];
    const Sharding& had = sharding_of(position);
    const bool is_made_whole = had.is_partial() ? value.wants.size() > 1 || is_looked_up(position)
                                                : std::ranges::count(value.wants, Sharding()) != 0;
    int form = 0;
    if (self.shape.numel() == 0) {
      const int zero = add({{Op::Constant, self.dtype, self.device}}, {});
      form = add(Op::Expand, zero, self.shape, want);
    } else if (want.is_split() && is_made_whole) {
      form = add(Op::Copy, form_of(position, {}), self.shape, want);
    } else {
      form = had.is_partial() ? combine(value.forms[0], want)
                              : add(Op::Copy, value.forms[0], self.shape, want);
    }
    return value.forms.emplace_back(form);
  }

  Placed emit() {
    placed_.graph = {.inputs = graph_.inputs, .symbols = graph_.symbols};
    for (int position = 0; position < graph_.size(); ++position) {
      auto& [cut, uses, wants, forms] = values_[position];
      if (wants.empty()) {
        continue;
      }
      Instruction self = graph_[position];
      for (size_t n = 0; n < cut.operands.size(); ++n) {
        self.operands[n] = form_of(self.operands[n], cut.operands[n]);
      }
      forms.push_back(self.op == Op::Copy ? self.operands[0] : add(std::move(self), cut.result));
    }
    for (const auto& [position, strides] : graph_.outputs) {
      const int form = form_of(position, settled(sharding_of(position)));
      placed_.graph.outputs.push_back({form, strides});
    }
    return std::move(placed_);
  }

  const Graph& graph_;
  int members_;
  std::vector<Value> values_;
  Placed placed_;
};

}  // namespace

Placed place(const Graph& graph, std::span<const Sharding> inputs, int members) {
  return Placer(graph, members).place(inputs);
}

}  // namespace frit::graph
