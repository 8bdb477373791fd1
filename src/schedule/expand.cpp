// Instructions as the steps of a stage, with the indices that come from tensors.

#include <algorithm>

#include "schedule/lowering.h"

namespace frit::schedule {

using graph::Instruction;
using graph::Op;
using Kind = Expr::Kind;

Expr Lowering::expand(int id, const Use& where) {
  const Instruction& instruction = graph_[id];
  if (instruction.op == Op::Constant) {
    return {.dtype = instruction.dtype, .bits = instruction.attributes.bits};
  }
  if (instruction.op == Op::Buffer) {
    const Strides& strides = graph_.inputs[instruction.attributes.bits].strides;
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
  std::vector<int>& instructions = pipeline_.stages[stage].instructions;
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

std::optional<Index> Lowering::affine_value(int id, Coordinates coordinates) const {
  while (true) {
    const Instruction& instruction = graph_[id];
    if (instruction.op == Op::Iota) {
      return coordinates[0];
    }
    if (instruction.op == Op::Constant) {
      return Index(graph::from_bits(instruction.attributes.bits, instruction.dtype).to<int64_t>());
    }
    if (instruction.op != Op::Reshape && instruction.op != Op::Expand &&
        instruction.op != Op::Permute) {
      return std::nullopt;
    }
    id = instruction.operands[0];
    coordinates = view_source(instruction, graph_[id].shape, coordinates, {}).coordinates;
  }
}

Index Lowering::checked_index(int id, size_t operand, const Dim& extent, const Dim& span,
                              const Use& where) {
  const int tensor = graph_[id].operands[operand];
  const Range valid{span < 0 ? -span : Dim(0), extent - 1 - (span > 0 ? span : Dim(0))};
  const std::optional<Index> known =
      affine_value(tensor, broadcast_coordinates(where.coordinates, graph_[tensor].shape));
  if (known && known->range().low >= valid.low && known->range().high <= valid.high) {
    return *known;
  }
  const auto [check, is_new] = check_of_[id].emplace(operand, pipeline_.checks.size());
  if (is_new) {
    pipeline_.checks.push_back({id, extent, span});
  }
  const int checked = step({.kind = Kind::Check,
                            .operands = {use_broadcast(tensor, where)},
                            .value = check->second,
                            .guard = where.guard,
                            .valid = valid,
                            .wrap_negative = graph_[id].attributes.wrap_negative});
  // Where the source is a constant or a broadcast, no load depends on the check.
  pipeline_.stages[where.stage].checks.push_back(checked);
  return Index::variable(kFirstLoaded + checked, valid);
}

Index Lowering::run_start(int id, size_t n, const Shape& region, const Use& where) {
  const Instruction& instruction = graph_[id];
  const int axis = instruction.attributes.axes[n];
  return checked_index(id, (instruction.op == Op::Slice ? 1 : 2) + n,
                       graph_[instruction.operands[0]].shape[axis],
                       (region[axis] - 1) * instruction.attributes.steps[n], where);
}

Coordinates Lowering::indices(int id, size_t first_operand, const Use& where) {
  Coordinates coordinates;
  for (const Dim& extent : graph_[graph_[id].operands[0]].shape) {
    coordinates.push_back(checked_index(id, first_operand + coordinates.size(), extent, 0, where));
  }
  return coordinates;
}

}  // namespace frit::schedule
