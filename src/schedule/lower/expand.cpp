// Instructions as the steps of a stage, with the indices that come from tensors.

#include <algorithm>

#include <array>
#include "graph/symbolic/symbolic.h"
#include "schedule/lower/lowering.h"

namespace frit::schedule {

using graph::Instruction;
using graph::Op;
using Kind = Expr::Kind;

namespace {

/// Bounds the search through an index, whose operands may be shared.
constexpr int kMostAffineSteps = 64;

/// Whether an integer is sure to be at most the bound, or else at least it, whatever the tensors
/// hold. That is so for what is clamped, and for the positions from a sort or an argmax, or their
/// digits.
bool is_bounded(const graph::Graph& graph, int id, const Dim& bound, bool is_upper,
                int depth = 12) {
  const Instruction& each = graph[id];
  const auto is_within = [&](const Dim& low, const Dim& high) {
    return is_upper ? provably_at_most(high, bound) : provably_at_most(bound, low);
  };
  const auto operand = [&](int place) {
    return depth > 0 && is_bounded(graph, each.operands[place], bound, is_upper, depth - 1);
  };
  if (const std::optional<Dim> known = graph::known_value(each)) {
    return is_within(*known, *known);
  }
  std::optional<Dim> divisor =
      each.operands.size() == 2 ? graph::known_value(graph[each.operands[1]]) : std::nullopt;
  divisor = divisor && provably_at_most(1, *divisor) ? divisor : std::nullopt;
  switch (each.op) {
    case Op::Iota:
      return is_within(0, each.shape[0] - 1);
    case Op::Sort:
      return is_within(0, graph[each.operands[0]].shape[each.attributes.axes[0]] - 1);
    case Op::Reshape:
    case Op::Expand:
    case Op::Permute:
    case Op::Slice:
    case Op::Gather:
      return operand(0);
    case Op::Reduce:
      return each.attributes.combiner == Op::Minimum &&
             graph[each.operands[0]].shape.numel() != 0 && operand(0);
    case Op::Remainder:
      return divisor && is_within(0, *divisor - 1);
    case Op::Div:
    case Op::FloorDiv:
      return divisor && depth > 0 && provably_at_most(0, bound) &&
             graph::upper_bound(bound) < INT32_MAX && graph::upper_bound(*divisor) < INT32_MAX &&
             is_bounded(graph, each.operands[0],
                        is_upper ? (bound + 1) * *divisor - 1 : bound * *divisor, is_upper,
                        depth - 1);
    case Op::Select:
      return operand(1) && operand(2);
    case Op::Minimum:
    case Op::Maximum:
      return (each.op == Op::Minimum) == is_upper ? operand(0) || operand(1)
                                                  : operand(0) && operand(1);
    case Op::Cast: {
      const auto fits = [&](const Scalar& end, bool is_highest) {
        return depth > 0 &&
               is_bounded(graph, each.operands[0], end.to<int64_t>(), is_highest, depth - 1);
      };
      return is_integer(graph[each.operands[0]].dtype) && operand(0) &&
             (each.dtype == DType::Int64 ||
              (fits(0, false) && fits(graph::highest_value(each.dtype), true)));
    }
    default:
      return false;
  }
}

bool lies_in(const Index& index, const Range& range) {
  return provably_at_most(range.low, index.range().low) &&
         provably_at_most(index.range().high, range.high);
}

/// What an op gives for two int64 indices, if that is linear and nothing overflows.
std::optional<Index> combined(Op op, const Index& a, const Index& b) {
  const auto is_small = [](const Dim& end) { return std::abs(size_hint(end) / 2) < (1 << 29); };
  if (!std::ranges::all_of(std::array{a.range().low, a.range().high, b.range().low, b.range().high},
                           is_small)) {
    return std::nullopt;
  }
  if (op == Op::Add || op == Op::Sub) {
    return op == Op::Add ? a + b : a - b;
  }
  if (op == Op::Mul && (a.is_constant() || b.is_constant())) {
    return a.is_constant() ? b * a.constant() : a * b.constant();
  }
  return std::nullopt;
}

}  // namespace

Expr Lowering::expand(int id, const Use& where) {
  const Instruction& instruction = graph_[id];
  if (instruction.op == Op::Constant) {
    return {.dtype = instruction.dtype, .bits = instruction.attributes.bits};
  }
  if (instruction.op == Op::Size) {
    return {.kind = Kind::Position, .index = {Index(instruction.attributes.offsets[0])}};
  }
  if (instruction.op == Op::Buffer) {
    const SymbolicStrides& strides = graph_.inputs[instruction.attributes.bits].strides;
    return {.kind = Kind::Load,
            .dtype = instruction.dtype,
            .value = input_value(id),
            .index = {Layout::strided(instruction.shape, strides).address(where.coordinates)},
            .guard = where.guard};
  }
  note(where.stage, id);
  switch (instruction.op) {
    case Op::Iota:
      return {.kind = Kind::Position, .index = where.coordinates};
    case Op::Gather:
      return same_as(
          use(instruction.operands[0], {where.stage, indices(id, 1, where), where.guard}));
    case Op::Reduce:
    case Op::Contract:
      return unroll(id, where);
    default:
      break;
  }
  if (!graph::is_elementwise(instruction.op)) {
    return same_as(expand_view(id, where));
  }
  Expr expr = apply(instruction.op, instruction.dtype, {});
  for (const int operand : instruction.operands) {
    expr.operands.push_back(use_broadcast(operand, where));
  }
  return expr;
}

void Lowering::note(int stage, int id) {
  std::vector<int>& instructions = pipeline_.edit_stage(stage).instructions;
  if (instructions.empty() || instructions.back() != id) {
    instructions.push_back(id);
  }
}

int Lowering::expand_view(int id, const Use& where) {
  const Instruction& view = graph_[id];
  const std::vector<int>& x = view.operands;
  // Padding selects on results, so that exp(pad(x)) is 1 in the border.
  int result = view.op == Op::Pad ? use_broadcast(x[1], where) : kAbsent;
  Index start = view.op == Op::Slice ? run_start(id, 0, view.shape, where) : Index();
  for (const int part : std::span(x).first(view.op == Op::Concat ? x.size() : 1)) {
    Source source = view_source(view, graph_[part].shape, where.coordinates, start);
    if (view.op == Op::Concat) {
      start = start + graph_[part].shape[view.attributes.axes[0]];
    }
    if (!source.reachable) {
      continue;
    }
    Use inner{where.stage, std::move(source.coordinates), where.guard};
    std::ranges::copy(source.conditions, std::back_inserter(inner.guard));
    std::ranges::sort(inner.guard);
    inner.guard.erase(std::unique(inner.guard.begin(), inner.guard.end()), inner.guard.end());
    const int inside = use(part, std::move(inner));
    if (result == kAbsent || source.conditions.empty()) {
      result = inside;
    } else {
      const int holds =
          step({.kind = Kind::Holds, .dtype = DType::Bool, .guard = source.conditions});
      result = step(apply(Op::Select, view.dtype, {holds, inside, result}));
    }
  }
  // No part can be reached only where an outer guard rules the whole view out.
  return result != kAbsent ? result : step({.dtype = view.dtype});
}

std::vector<int> Lowering::terms(int id, const Use& where, const Coordinates& reduced) {
  const Instruction& instruction = graph_[id];
  const std::vector<int>& axes = instruction.attributes.axes;
  Use lhs = where;
  if (instruction.op == Op::Reduce) {
    for (size_t n = 0; n < axes.size(); ++n) {
      lhs.coordinates.insert(lhs.coordinates.begin() + axes[n], reduced[n]);
    }
    return {use(instruction.operands[0], std::move(lhs))};
  }
  const int batch_and_left = graph_[instruction.operands[0]].shape.rank() - axes[1];
  Use rhs = where;
  lhs.coordinates.resize(batch_and_left);
  lhs.coordinates.insert(lhs.coordinates.end(), reduced.begin(), reduced.end());
  Coordinates& right = rhs.coordinates;
  right.insert(right.erase(right.begin() + axes[0], right.begin() + batch_and_left),
               reduced.begin(), reduced.end());
  return {use(instruction.operands[0], std::move(lhs)),
          use(instruction.operands[1], std::move(rhs))};
}

Expr Lowering::unroll(int id, const Use& where) {
  const Instruction& instruction = graph_[id];
  const Op combiner = instruction.attributes.combiner;
  const DType dtype = instruction.dtype;
  const Shape extents = reduced_extents(graph_, instruction);
  int total = step({.dtype = dtype, .bits = graph::identity_of(combiner, dtype)});
  for (int64_t position = 0; position < extents.numel(); ++position) {
    const std::vector<int> x = terms(id, where, unflatten(Index(position), extents));
    const int term = x.size() == 1 ? x[0] : step(apply(Op::Mul, dtype, x));
    total = step(apply(combiner, dtype, {term, total}));
  }
  return same_as(total);
}

std::optional<Index> Lowering::affine_value(int id, const Coordinates& coordinates,
                                            int& budget) const {
  const Instruction& each = graph_[id];
  if (each.op == Op::Iota) {
    return coordinates[0];
  }
  if (const std::optional<Dim> known = graph::known_value(each)) {
    return Index(*known);
  }
  if (each.dtype != DType::Int64 || --budget < 0) {
    return std::nullopt;
  }
  const std::vector<int>& x = each.operands;
  if (each.op == Op::Reshape || each.op == Op::Expand || each.op == Op::Permute) {
    return affine_value(x[0], view_source(each, graph_[x[0]].shape, coordinates, {}).coordinates,
                        budget);
  }
  const auto operand = [&](int place) {
    return affine_value(x[place], broadcast_coordinates(coordinates, graph_[x[place]].shape),
                        budget);
  };
  const std::optional<Index> right =
      x.size() == 2 && (graph::is_elementwise(each.op) || each.op == Op::Gather) ? operand(1)
                                                                                 : std::nullopt;
  if (right && each.op == Op::Gather) {
    const bool is_same =
        graph_[x[0]].op == Op::Iota && lies_in(*right, {0, graph_[x[0]].shape[0] - 1});
    return is_same ? right : std::nullopt;
  }
  const std::optional<Index> left = right ? operand(0) : std::nullopt;
  return left ? combined(each.op, *left, *right) : std::nullopt;
}

Index Lowering::checked_index(int id, size_t operand, const Dim& extent, const Dim& span,
                              const Use& where) {
  const int tensor = graph_[id].operands[operand];
  const Range valid{max(-span, 0), extent - 1 - max(span, 0)};
  const auto affine = [&](int index) {
    int budget = kMostAffineSteps;
    return affine_value(index, broadcast_coordinates(where.coordinates, graph_[index].shape),
                        budget);
  };
  const auto check_within = [&](int index, const Range& range) {
    return Expr{.kind = Kind::Check,
                .operands = {use_broadcast(index, where)},
                .guard = where.guard,
                .valid = range,
                .wrap_negative = graph_[id].attributes.wrap_negative};
  };
  const auto bounded = [&](int index, const Range& range) -> std::optional<Index> {
    if (is_bounded(graph_, index, range.low, false) &&
        is_bounded(graph_, index, range.high, true)) {
      return Index::variable(kFirstLoaded + step(check_within(index, range)), range);
    }
    return std::nullopt;
  };
  if (const std::optional<Index> known = affine(tensor); known && lies_in(*known, valid)) {
    return *known;
  }
  // A run from a start that is data stays contiguous.
  for (int side = 0; side < 2 && graph_[tensor].op == Op::Add; ++side) {
    const std::optional<Index> run = affine(graph_[tensor].operands[side]);
    if (run && run->range().low == 0) {
      const Range starts{valid.low, valid.high - run->range().high};
      if (const std::optional<Index> start = bounded(graph_[tensor].operands[1 - side], starts)) {
        return *start + *run;
      }
    }
  }
  if (const std::optional<Index> index = bounded(tensor, valid)) {
    return *index;
  }
  Expr check = check_within(tensor, valid);
  const auto [place, is_new] = check_of_[id].emplace(operand, pipeline_.checks().size());
  if (is_new) {
    pipeline_.add_check({id, extent, span});
  }
  check.value = place->second;
  const int checked = step(std::move(check));
  // Where the source is a constant or a broadcast, no load depends on the check.
  pipeline_.edit_stage(where.stage).checks.push_back(checked);
  return Index::variable(kFirstLoaded + checked, valid);
}

Index Lowering::run_start(int id, size_t n, const Shape& region, const Use& where) {
  const Instruction& instruction = graph_[id];
  const int axis = instruction.attributes.axes[n];
  const size_t operand = (instruction.op == Op::Slice ? 1 : 2) + n;
  const Dim& extent = graph_[instruction.operands[0]].shape[axis];
  const Dim span = (region[axis] - 1) * instruction.attributes.steps[n];
  // What depends on symbols alone is checked before any kernel runs.
  const std::optional<Dim> start = graph::known_value(graph_[instruction.operands[operand]]);
  if (start && !(start->is_constant() && extent.is_constant() && span.is_constant())) {
    return Index(*start);
  }
  return checked_index(id, operand, extent, span, where);
}

Coordinates Lowering::indices(int id, size_t first_operand, const Use& where) {
  Coordinates coordinates;
  for (const Dim& extent : graph_[graph_[id].operands[0]].shape) {
    coordinates.push_back(checked_index(id, first_operand + coordinates.size(), extent, 0, where));
  }
  return coordinates;
}

}  // namespace frit::schedule
