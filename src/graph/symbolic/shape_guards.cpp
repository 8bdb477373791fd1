#include "graph/symbolic/shape_guards.h"

#include <algorithm>
#include <set>

#include "graph/ir/fail.h"
#include "graph/ir/shape.h"
#include "graph/rewrite/rewrite.h"
#include "graph/symbolic/interval.h"
#include "graph/symbolic/polynomial.h"

namespace frit::graph {
namespace {

struct ShapeGuard {
  enum class Kind : uint8_t {
    Equal,
    AtMost,
    /// `left` is a position, and `right` the extent of its axis.
    Within,
  };
  Kind kind = Kind::Equal;
  Dim left;
  Dim right;
  /// What the two are, or for AtMost what it means that they fail.
  std::string_view subject = "sizes";
  /// It need not hold where this is 0.
  Dim count = 1;
};
using Kind = ShapeGuard::Kind;

/// What the builder of an instruction checks, as far as sizes go.
class ShapeGuards {
 public:
  ShapeGuards(const Graph& graph, const Instruction& instruction)
      : graph_(graph), self_(instruction), axes_(instruction.attributes.axes) {}

  std::vector<ShapeGuard> list() && {
    if (is_view(self_.op)) {
      add_for_view();
    } else if (is_elementwise(self_.op) || self_.op == Op::Store) {
      broadcast_from(0, self_.shape);
    } else if (info(self_.op).kind == OpKind::Other) {
      add_for_other();
    }
    return std::move(list_);
  }

 private:
  const Shape& operand(size_t n) const { return graph_[self_.operands[n]].shape; }

  void equal(const Dim& a, const Dim& b) { list_.push_back({Kind::Equal, a, b}); }
  void at_most(const Dim& a, const Dim& b, std::string_view failure) {
    list_.push_back({Kind::AtMost, a, b, failure});
  }

  void equal_but(const Shape& a, const Shape& b, std::span<const int> axes) {
    for (int axis = 0; axis < a.rank(); ++axis) {
      if (std::ranges::count(axes, axis) == 0) {
        equal(a[axis], b[axis]);
      }
    }
  }

  void broadcast_from(size_t first_operand, const Shape& to) {
    for (size_t n = first_operand; n < self_.operands.size(); ++n) {
      for (int back = 1; back <= operand(n).rank(); ++back) {
        if (const Dim& extent = operand(n).end()[-back]; extent != 1) {
          equal(extent, to.end()[-back]);
        }
      }
    }
  }

  /// A start that is computed is checked by the kernel, which needs some start to be right.
  void run_within(size_t start_operand, const Dim& count, int64_t step, const Dim& extent) {
    if (count != 0) {
      const Dim span = (count - 1) * step;
      const Dim first =
          known_value(graph_[self_.operands[start_operand]]).value_or(step < 0 ? -span : Dim(0));
      list_.push_back({Kind::Within, first, extent, {}, count});
      list_.push_back({Kind::Within, first + span, extent, {}, count});
    }
  }

  void indices_within(const Shape& positions, const Shape& indexed) {
    for (const Dim& extent : positions.numel() != 0 ? indexed : Shape()) {
      list_.push_back({Kind::Within, 0, extent, {}, positions.numel()});
    }
  }

  void add_for_view() {
    const std::vector<int64_t>& steps = self_.attributes.steps;
    const Shape& shape = self_.shape;
    if (self_.op == Op::Reshape) {
      list_.push_back({Kind::Equal, operand(0).numel(), shape.numel(), "numbers of elements"});
      for (const Dim& required : self_.attributes.offsets) {
        at_most(0, required, *self_.attributes.complaint);
      }
    } else if (self_.op == Op::Expand || self_.op == Op::Detach) {
      broadcast_from(0, shape);
    } else if (self_.op == Op::Permute) {
      for (int axis = 0; axis < shape.rank(); ++axis) {
        equal(operand(0)[axes_[axis]], shape[axis]);
      }
    } else if (self_.op == Op::Slice) {
      equal_but(operand(0), shape, axes_);
      run_within(1, shape[axes_[0]], steps[0], operand(0)[axes_[0]]);
    } else if (self_.op == Op::Window) {
      equal_but(operand(0), shape, axes_);
      at_most(1, shape.back(), "the size of a window must be positive");
      at_most(max(shape[axes_[0]] - 1, 0) * steps[0] + (shape.back() - 1) * steps[1] + 1,
              operand(0)[axes_[0]], "a window does not fit its axis");
    } else if (self_.op == Op::Concat) {
      Dim total = 0;
      for (size_t part = 0; part < self_.operands.size(); ++part) {
        equal_but(operand(part), shape, axes_);
        total += operand(part)[axes_[0]];
      }
      equal(total, shape[axes_[0]]);
    }
  }

  void add_for_contract() {
    const int batch = axes_[0];
    const int kept = operand(0).rank() - axes_[1];
    for (int axis = 0; axis < operand(1).rank(); ++axis) {
      const int column = axis - batch - axes_[1];
      equal(operand(1)[axis], axis < batch ? operand(0)[axis]
                              : column < 0 ? operand(0)[kept + axis - batch]
                                           : self_.shape[kept + column]);
    }
    for (int axis = 0; axis < kept; ++axis) {
      equal(operand(0)[axis], self_.shape[axis]);
    }
  }

  void add_for_other() {
    const Op op = self_.op;
    if (op == Op::Reduce || op == Op::ArgReduce) {
      equal_but(without_axes(operand(0), axes_), self_.shape, {});
    } else if (op == Op::Contract) {
      add_for_contract();
    } else if (op == Op::Gather) {
      broadcast_from(1, self_.shape);
      indices_within(self_.shape, operand(0));
    } else {
      equal_but(operand(0), self_.shape, op == Op::Sort ? axes_ : std::span<const int>());
    }
    if (op == Op::ArgReduce) {
      at_most(1, operand(0)[axes_[0]], "the axis is empty, so it has no extreme");
    } else if (op == Op::Sort) {
      at_most(self_.shape[axes_[0]], operand(0)[axes_[0]], "the axis has too few elements");
    } else if (op == Op::Scatter) {
      broadcast_from(2, operand(1));
      indices_within(operand(1), operand(0));
    } else if (op == Op::Update) {
      equal_but(operand(0), operand(1), axes_);
      for (size_t n = 0; n < axes_.size(); ++n) {
        run_within(2 + n, operand(1)[axes_[n]], self_.attributes.steps[n], operand(0)[axes_[n]]);
      }
    }
  }

  const Graph& graph_;
  const Instruction& self_;
  const std::vector<int>& axes_;
  std::vector<ShapeGuard> list_;
};

void check_all_listed(const Graph& graph) {
  substituted(graph, [&](const Dim& symbol) {
    if (std::ranges::count(graph.symbols, symbol) == 0) {
      const auto name = [](const Dim& listed) { return *name_of_symbol(listed); };
      fail("the size symbol {} {}", symbol,
           std::ranges::count(graph.symbols, name(symbol), name) != 0
               ? "is used with two different ranges: make it once, and copy it"
               : "has no value: list it among the program's sizes");
    }
    return symbol;
  });
}

/// Solves the equalities that have a symbol alone on one side, the result's side for choice.
Graph with_equal_sizes_merged(const Graph& graph) {
  std::map<std::string, Dim> solutions;
  const Substitution::Rule solved = [&](const Dim& symbol) {
    const auto known = solutions.find(*name_of_symbol(symbol));
    return known == solutions.end() ? symbol : Substitution(solved)(known->second);
  };
  const auto solve = [&](const Dim& symbol, const Dim& value) {
    const std::string* name = name_of_symbol(symbol);
    bool is_circular = false;
    Substitution([&](const Dim& other) {
      is_circular |= other == symbol;
      return other;
    })(value);
    return name != nullptr && !is_circular && solutions.emplace(*name, value).second;
  };
  for (const Instruction& instruction : graph.instructions) {
    for (const auto& [kind, left, right, subject, count] : ShapeGuards(graph, instruction).list()) {
      if (kind == Kind::Equal && left != right) {
        const Shape sides = Substitution(solved)(Shape{left, right});
        if (!solve(sides[1], sides[0])) {
          solve(sides[0], sides[1]);
        }
      }
    }
  }
  return solutions.empty() ? graph : substituted(graph, solved);
}

std::vector<Dim> conditions_of(const Graph& graph) {
  std::set<Dim, StructuralLess> all;
  for (const Instruction& instruction : graph.instructions) {
    Dim bytes = size_of(instruction.dtype);
    for (const Dim& extent : instruction.shape) {
      if (extent != 0) {
        all.insert(extent - 1);
        bytes *= extent;
      }
    }
    all.insert(kMaxBytes - bytes);
    for (const auto& [kind, left, right, subject, count] : ShapeGuards(graph, instruction).list()) {
      all.insert(right - left - (kind == Kind::Within ? 1 : 0));
      all.insert(kind == Kind::Equal ? left - right : kind == Kind::Within ? left : Dim(0));
    }
  }
  std::erase_if(all, [](const Dim& dim) { return provably_at_most(0, dim); });
  return {all.begin(), all.end()};
}

/// The ranges of named symbols, given Dims that are not negative.
class Ranges {
 public:
  void assume(const Dim& condition) {
    const std::span<const Term> terms = Terms::of(condition);
    const int64_t constant = Terms::constant_of(condition);
    // A limit on bytes says nothing of use, and a huge bound only makes proofs overflow.
    if (terms.size() != 1 || std::abs(constant) > INT32_MAX) {
      return;
    }
    const auto& [factors, weight] = terms[0];
    const auto is_natural = [](const Factor& factor) { return factor->low >= 0; };
    if (factors.size() == 1) {
      assume(factors[0], weight > 0,
             weight > 0 ? -(Dim(constant) / weight) : constant / -Dim(weight));
    } else if (weight > 0 && constant < 0 && std::ranges::all_of(factors, is_natural)) {
      std::ranges::for_each(factors, [&](const Factor& factor) { assume(factor, true, 1); });
    }
  }

  /// Conditions that contradict each other leave the range as it was, as no run will meet them.
  Dim narrowed(const Dim& symbol, bool is_usually_one) const {
    const std::string& name = *name_of_symbol(symbol);
    const auto known = ranges_.find(name);
    const bool narrows = known != ranges_.end() && known->second.low <= known->second.high;
    const auto [low, high] =
        narrows ? known->second : Interval<int64_t>{lower_bound(symbol), upper_bound(symbol)};
    return narrows && low == high
               ? Dim(low)
               : make_symbol(
                     {.name = name, .low = low, .high = high, .is_usually_one = is_usually_one});
  }

 private:
  void assume(const Factor& factor, bool is_lower, int64_t bound) {
    if (factor->kind == Symbol::Kind::Named) {
      auto& [low, high] = ranges_.insert({factor->name, {factor->low, factor->high}}).first->second;
      (is_lower ? low : high) = is_lower ? std::max(low, bound) : std::min(high, bound);
    } else if (factor->kind == Symbol::Kind::Quotient) {
      if (factor->right.is_constant()) {
        assume(is_lower ? factor->left - factor->right * bound
                        : factor->right * (bound + 1) - 1 - factor->left);
      }
    } else if (is_lower == (factor->kind == Symbol::Kind::Min)) {
      for (const Dim* operand : {&factor->left, &factor->right}) {
        assume(is_lower ? *operand - bound : bound - *operand);
      }
    }
  }

  std::map<std::string, Interval<int64_t>> ranges_;
};

/// Whether the symbol counts an input's images, or others of as many axes and elements. A layout
/// that wastes lanes on one of them loses more than another gains on many.
bool counts_images(const Graph& graph, const Dim& symbol) {
  constexpr int64_t kLeastElements = 1 << 15;
  return std::ranges::any_of(graph.instructions, [&](const Instruction& input) {
    if (input.op != Op::Buffer || input.shape.rank() < 4 || input.shape[0] != symbol) {
      return false;
    }
    const Dim elements = Shape(input.shape.begin() + 1, input.shape.end()).numel();
    return elements.is_constant() && elements >= kLeastElements;
  });
}

/// `context` ends the message.
void check(const Graph& graph, const Instruction& instruction, Substitution& value_of,
           std::string context) {
  const std::string_view op = display_name(instruction);
  const Shape shape = value_of(instruction.shape);
  if (instruction.origin) {
    context += ", in " + describe(instruction.origin);
  }
  for (const ShapeGuard& guard : ShapeGuards(graph, instruction).list()) {
    const Dim left = value_of(guard.left);
    const Dim right = value_of(guard.right);
    const Shape first = value_of(graph[instruction.operands[0]].shape);
    if (guard.kind == Kind::Within && value_of(guard.count) > 0 && (left < 0 || left >= right)) {
      throw IndexError(fmt::format("{}: index {} is out of range for an axis of size {}{}", op,
                                   left, right, context));
    }
    if (guard.kind == Kind::Equal && left != right) {
      fail("{}: the {} {} and {} must be equal, to make {} from {}{}", op, guard.subject, left,
           right, shape, first, context);
    }
    if (guard.kind == Kind::AtMost && left > right) {
      fail("{}{}, for shape {}{}", instruction.op == Op::Reshape ? "" : fmt::format("{}: ", op),
           guard.subject, first, context);
    }
  }
  if (std::ranges::any_of(shape, [](const Dim& extent) { return extent < 0; })) {
    fail("{}: the shape {} has a negative size{}", op, shape, context);
  }
  check_shape(op, shape, instruction.dtype);
}

int add_unless_empty(GraphWriter& writer, Instruction instruction) {
  std::vector<int>& x = instruction.operands;
  const int first = x.empty() ? 0 : x[0];
  if (instruction.op == Op::Concat) {
    std::erase_if(
        x, [&](int part) { return writer[part].shape[instruction.attributes.axes[0]] == 0; });
    if (x.size() <= 1) {
      return x.empty() ? first : x[0];
    }
  }
  const bool writes = instruction.op == Op::Scatter || instruction.op == Op::Update;
  return writes && writer[x[1]].shape.numel() == 0 ? first : writer.add(std::move(instruction));
}

}  // namespace

Graph substituted(Graph graph, Substitution::Rule rule) {
  Substitution substitute(std::move(rule));
  for (Instruction& instruction : graph.instructions) {
    instruction.shape = substitute(std::move(instruction.shape));
    instruction.attributes.offsets = substitute(Shape(std::move(instruction.attributes.offsets)));
  }
  for (Input& input : graph.inputs) {
    input.strides = substitute(std::move(input.strides));
  }
  for (Output& output : graph.outputs) {
    output.strides = substitute(std::move(output.strides));
  }
  return graph;
}

Graph without_empty_work(const Graph& graph) { return rewrite(graph, add_unless_empty); }

Assumed assume_usual_sizes(const Graph& graph) {
  check_all_listed(graph);
  const Graph merged = with_equal_sizes_merged(graph);
  Ranges ranges;
  for (const Dim& condition : conditions_of(merged)) {
    ranges.assume(condition);
  }
  const Graph narrow = substituted(merged, [&](const Dim& symbol) {
    return ranges.narrowed(symbol, counts_images(merged, symbol));
  });
  const auto cannot_hold = [](const Dim& condition) { return provably_at_most(condition, -1); };
  const auto has_emptied = [](const Instruction& before, const Instruction& after) {
    return std::ranges::count(before.shape, Dim(0)) != std::ranges::count(after.shape, Dim(0));
  };
  const bool is_possible =
      std::ranges::none_of(conditions_of(narrow), cannot_hold) &&
      std::ranges::equal(graph.instructions, narrow.instructions, std::not_fn(has_emptied));
  Assumed assumed{std::nullopt, conditions_of(graph)};
  if (is_possible) {
    // Folding may show the start of a slice, which the kernels then do not check.
    assumed.graph = simplify(narrow);
    std::ranges::copy(conditions_of(*assumed.graph), std::back_inserter(assumed.conditions));
  }
  return assumed;
}

Graph specialize(const Graph& graph, std::span<const int64_t> values) {
  const Substitution::Rule rule = [&](const Dim& symbol) {
    return Dim(values[std::ranges::find(graph.symbols, symbol) - graph.symbols.begin()]);
  };
  Substitution value_of(rule);
  const std::string context = ", where " + describe_values(graph.symbols, values);
  for (const Instruction& instruction : graph.instructions) {
    check(graph, instruction, value_of, context);
  }
  Graph special = substituted(graph, rule);
  special.symbols.clear();
  return without_empty_work(special);
}

void check_symbols(std::span<const Dim> symbols) {
  std::set<std::string> names;
  for (const Dim& symbol : symbols) {
    if (name_of_symbol(symbol) == nullptr) {
      fail("the size {} is listed as a symbol: list only what size_symbol returns", symbol);
    }
    if (!names.insert(*name_of_symbol(symbol)).second) {
      fail("the size symbol {} is listed twice: give each symbol a name of its own", symbol);
    }
  }
}

void check_values(std::span<const Dim> symbols, std::span<const int64_t> values) {
  if (values.size() != symbols.size()) {
    fail("the program takes a value for each of the sizes {}, and was given {}",
         Shape(symbols.begin(), symbols.end()), values.size());
  }
  for (size_t n = 0; n < symbols.size(); ++n) {
    const Symbol& symbol = *lone_symbol(symbols[n]);
    if (values[n] < symbol.low || values[n] > symbol.high) {
      fail("the size {} is {}, but must be at {} {}", symbol.name, values[n],
           values[n] < symbol.low ? "least" : "most",
           values[n] < symbol.low ? symbol.low : symbol.high);
    }
  }
}

std::string describe_values(std::span<const Dim> symbols, std::span<const int64_t> values) {
  std::string text;
  for (size_t n = 0; n < symbols.size(); ++n) {
    text += fmt::format("{}{} = {}", n == 0 ? "" : ", ", symbols[n], values[n]);
  }
  return text;
}

}  // namespace frit::graph
