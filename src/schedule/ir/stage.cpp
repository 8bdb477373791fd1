#include "schedule/ir/stage.h"

#include <algorithm>
#include <bit>
#include <utility>

#include "graph/ir/fail.h"

namespace frit::schedule {

bool is_same_step(const Expr& a, const Expr& b) {
  const auto fields = [](const Expr& each) {
    return std::tie(each.kind, each.dtype, each.op, each.operands, each.bits, each.index,
                    each.guard, each.valid.low, each.valid.high, each.wrap_negative);
  };
  return fields(a) == fields(b) && (a.value == b.value || a.kind == Expr::Kind::Check);
}

int Body::add(Expr expr) {
  expr.axes = 0;
  for (const int operand : expr.operands) {
    expr.axes |= exprs[operand].axes;
  }
  for (const std::vector<Index>* list : {&expr.index, &expr.guard}) {
    for (const Index& index : *list) {
      expr.axes |= axes_of(index);
    }
  }
  exprs.push_back(std::move(expr));
  return size() - 1;
}

int Body::constant(const Scalar& value, DType dtype) {
  return add({.dtype = dtype, .bits = graph::to_bits(value, dtype)});
}

int Body::apply(graph::Op op, std::vector<int> operands) {
  const DType dtype = graph::info(op).gives_bool ? DType::Bool : exprs[operands.back()].dtype;
  return add(
      {.kind = Expr::Kind::Apply, .dtype = dtype, .op = op, .operands = std::move(operands)});
}

AxisSet Body::axes_of(const Index& index) const {
  AxisSet axes = index.axes();
  if ((axes & kAnyLoaded) != 0) {
    index.for_each_atom([&](const Atom& atom) {
      axes |= atom.variable >= kFirstLoaded ? exprs[atom.variable - kFirstLoaded].axes : 0;
    });
  }
  return axes & ~kAnyLoaded;
}

std::optional<Dim> Body::exact_stride(const Index& index, int axis) const {
  bool loaded = false;
  if ((index.axes() & kAnyLoaded) != 0) {
    index.for_each_atom([&](const Atom& atom) {
      loaded |=
          atom.variable >= kFirstLoaded && has(exprs[atom.variable - kFirstLoaded].axes, axis);
    });
  }
  return loaded ? std::nullopt : index.stride(axis);
}

std::optional<int64_t> Body::stride_of(const Index& index, int axis) const {
  const std::optional<Dim> stride = exact_stride(index, axis);
  return stride && stride->is_constant() ? std::optional(stride->value()) : std::nullopt;
}

std::optional<int64_t> Body::typical_stride(const Index& index, int axis) const {
  constexpr int64_t kLeastSymbolic = 4;
  const std::optional<Dim> stride = exact_stride(index, axis);
  if (!stride) {
    return std::nullopt;
  }
  return stride->is_constant() ? stride->value()
                               : std::max(std::abs(typical(*stride)), kLeastSymbolic);
}

int Body::arithmetic_cost() const {
  int cost = 0;
  for (const Expr& expr : exprs) {
    if (expr.kind == Expr::Kind::Apply) {
      cost += graph::info(expr.op).cost;
    } else if (expr.kind != Expr::Kind::Constant && expr.kind != Expr::Kind::Load) {
      cost += 2;
    }
  }
  return cost;
}

int BodyCopier::copy(int id) {
  if (const auto known = copied_.find(id); known != copied_.end()) {
    return known->second;
  }
  Expr expr = from_[id];
  for (int& operand : expr.operands) {
    operand = copy(operand);
  }
  for (std::vector<Index>* list : {&expr.index, &expr.guard}) {
    for (Index& index : *list) {
      index = copy(index);
    }
  }
  const int instead = adjust_ ? adjust_(expr) : kAbsent;
  return copied_[id] = instead != kAbsent ? instead : to_.add(std::move(expr));
}

Index BodyCopier::copy(const Index& index) {
  if ((index.axes() & kAnyLoaded) == 0) {
    return index;
  }
  return index.substitute([&](const Atom& atom) -> std::optional<Index> {
    if (atom.variable < kFirstLoaded) {
      return std::nullopt;
    }
    return Index::variable(kFirstLoaded + copy(atom.variable - kFirstLoaded), atom.range);
  });
}

void substitute_axes(Expr& expr, const Index::Replacement& replacement) {
  for (std::vector<Index>* list : {&expr.index, &expr.guard}) {
    for (Index& index : *list) {
      index = index.substitute([&](const Atom& atom) {
        return atom.variable < kFirstLoaded ? replacement(atom) : std::nullopt;
      });
    }
  }
}

std::vector<Index> Stage::destination() const {
  if (kind == Kind::Scatter) {
    return write;
  }
  std::vector<Index> coordinates;
  for (int kept = 0; kept < rank() && !has(reduced, kept); ++kept) {
    coordinates.push_back(position(kept));
  }
  if (chunk != 0) {
    coordinates.push_back(position(axis) / chunk);
  }
  return coordinates;
}

double Stage::points(AxisSet axes) const {
  double points = 1;
  for (int each = 0; each < rank(); ++each) {
    points *= has(axes, each) ? static_cast<double>(typical(extents[each])) : 1;
  }
  return points;
}

AxisSet Stage::independent_axes() const {
  if (kind != Kind::Scatter || is_unordered) {
    return (bit(rank()) - 1) & ~reduced & ~(axis == kAbsent ? 0 : bit(axis));
  }
  AxisSet independent = 0;
  for (const Index& coordinate : write) {
    const AxisSet axes = body.axes_of(coordinate);
    if (std::has_single_bit(axes) &&
        body.stride_of(coordinate, std::countr_zero(axes)).value_or(0) != 0) {
      independent |= axes;
    }
  }
  return independent;
}

std::vector<int> Stage::operands() const {
  std::vector<int> values{cancelled_if, careful_if};
  std::erase(values, kAbsent);
  for (const Expr& expr : body.exprs) {
    if (expr.kind == Expr::Kind::Load) {
      values.push_back(expr.value);
    }
  }
  return values;
}

bool Stage::loads(int loaded_value) const {
  return loaded_value == cancelled_if || loaded_value == careful_if ||
         std::ranges::any_of(body.exprs, [&](const Expr& expr) {
           return expr.kind == Expr::Kind::Load && expr.value == loaded_value;
         });
}

void Stage::gather_body(const std::vector<Expr>& from, const BodyCopier::Adjust& adjust) {
  BodyCopier copier(from, body, adjust);
  for (std::vector<int>* roots : {&results, &checks}) {
    for (int& root : *roots) {
      root = copier.copy(root);
    }
  }
  for (Index& coordinate : write) {
    coordinate = copier.copy(coordinate);
  }
}

Stage Stage::part(int expr, AxisSet axes) const {
  Stage map{.extents = extents, .results = {expr}};
  map.gather_body(body.exprs);
  for (int each = 0; each < rank(); ++each) {
    map.extents[each] = has(axes, each) ? extents[each] : Dim(1);
  }
  return map;
}

Stage Stage::alone(int expr) const {
  Stage map{.instructions = instructions};
  std::vector<Index> renamed(rank());
  for (int each = 0; each < rank(); ++each) {
    if (has(body[expr].axes, each)) {
      renamed[each] = Index::axis(map.rank(), extents[each]);
      map.extents.push_back(extents[each]);
    }
  }
  BodyCopier copier(body.exprs, map.body, [&](Expr& copy) {
    substitute_axes(copy, [&](const Atom& atom) { return renamed[atom.variable]; });
    return kAbsent;
  });
  map.results = {copier.copy(expr)};
  for (const int check : checks) {
    if (copier.has_copied(check)) {
      map.checks.push_back(copier.copy(check));
    }
  }
  return map;
}

bool is_same_map(const Stage& a, const Stage& b) {
  return a.extents == b.extents && std::ranges::equal(a.body.exprs, b.body.exprs, is_same_step);
}

int Pipeline::add_value(ValueInfo value) {
  values.push_back(std::move(value));
  return static_cast<int>(values.size()) - 1;
}

int Pipeline::add_stage(Stage stage) {
  const auto id = static_cast<int>(stages.size());
  values[stage.value].producer = id;
  stages.push_back(std::move(stage));
  return id;
}

std::vector<std::vector<int>> Pipeline::readers() const {
  std::vector<std::vector<int>> readers(values.size());
  for (const int stage : order) {
    for (const int value : stages[stage].operands()) {
      if (readers[value].empty() || readers[value].back() != stage) {
        readers[value].push_back(stage);
      }
    }
  }
  return readers;
}

std::vector<int> Pipeline::positions() const {
  std::vector<int> positions(stages.size(), kAbsent);
  for (int position = 0; position < std::ssize(order); ++position) {
    positions[order[position]] = position;
  }
  return positions;
}

Index Pipeline::address(int value, std::span<const Index> coordinates) const {
  const std::optional<Layout>& layout = values[value].layout;
  if (!layout) {
    internal_error("a value is addressed before it has a layout");
  }
  return layout->address(coordinates);
}

int Pipeline::extract(int stage, int expr) {
  Stage& from = stages[stage];
  Stage part = from.alone(expr);
  Expr load{.kind = Expr::Kind::Load, .dtype = from.body[expr].dtype};
  for (int axis = 0; axis < from.rank(); ++axis) {
    if (has(from.body[expr].axes, axis)) {
      load.index.push_back(from.position(axis));
    }
  }
  part.value = load.value = add_value(
      {.dtype = load.dtype, .shape = part.extents, .instruction = values[from.value].instruction});
  // The checks on which the step depends go with it.
  Body moved;
  BodyCopier copier(from.body.exprs, moved);
  copier.copy(expr);
  std::erase_if(from.checks, [&](int check) { return copier.has_copied(check); });
  from.body.exprs[expr] = std::move(load);
  from.gather_body(std::exchange(from.body.exprs, {}));
  return add_stage(std::move(part));
}

int Pipeline::add_any(Stage map, int instruction, int earlier) {
  if (earlier != kAbsent) {
    const int load =
        map.body.add({.kind = Expr::Kind::Load, .dtype = DType::Bool, .value = earlier});
    map.results = {map.body.apply(graph::Op::Or, {map.results[0], load})};
  }
  map.kind = map.rank() == 0 ? Stage::Kind::Map : Stage::Kind::Reduce;
  map.combiner = graph::Op::Maximum;
  map.reduced = bit(map.rank()) - 1;
  map.instructions = {};
  map.value = add_value({.dtype = DType::Bool, .layout = Layout(), .instruction = instruction});
  return add_stage(std::move(map));
}

}  // namespace frit::schedule
