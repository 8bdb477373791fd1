#include "schedule/ir/loop_nest.h"

#include <algorithm>
#include <bit>

namespace frit::schedule {

graph::Op LoopNest::combiner() const {
  const auto of_kind = [](const auto& each) {
    if constexpr (requires { each.combiner; }) {
      return each.combiner;
    } else {
      return graph::Op::Add;
    }
  };
  return std::visit(of_kind, kind);
}

const Partials* LoopNest::partials() const {
  if (!is<Reduce>() && !is<Contract>()) {
    return nullptr;
  }
  const std::optional<Partials>& own = is<Reduce>() ? as<Reduce>().partials : contract().partials;
  return own ? &*own : nullptr;
}

const MatrixProduct* LoopNest::library_call() const {
  const auto* own = std::get_if<Contract>(&kind);
  return own != nullptr && own->library_call ? &*own->library_call : nullptr;
}

std::vector<Index> LoopNest::positions(AxisSet axes) const {
  std::vector<Index> coordinates;
  for (int axis = 0; axis < rank(); ++axis) {
    if (has(axes, axis)) {
      coordinates.push_back(position(axis));
    }
  }
  return coordinates;
}

std::vector<Index> LoopNest::destination() const {
  if (is<Scatter>()) {
    return as<Scatter>().write;
  }
  std::vector<Index> coordinates;
  for (int kept = 0; kept < rank() && !has(reduced(), kept); ++kept) {
    coordinates.push_back(position(kept));
  }
  if (const Partials* split = partials()) {
    coordinates.push_back(position(split->axis) / split->chunk);
  }
  return coordinates;
}

double LoopNest::points(AxisSet axes) const { return points_along(extents, axes); }

Dim LoopNest::length_of(AxisSet axes) const {
  Dim length = 1;
  for (int axis = 0; axis < rank(); ++axis) {
    length *= has(axes, axis) ? extents[axis] : Dim(1);
  }
  return length;
}

int64_t LoopNest::flops_per_point() const {
  return is<Contract>() ? 2
                        : std::ranges::count(body.exprs, Expr::Kind::Apply, &Expr::kind) +
                              (is<Map>() ? 0 : std::ssize(results));
}

AxisSet LoopNest::independent_axes() const {
  if (!is<Scatter>() || as<Scatter>().is_unordered) {
    return all_axes() & ~reduced() & ~(ordered_axis() == kAbsent ? 0 : bit(ordered_axis()));
  }
  AxisSet independent = 0;
  for (const Index& coordinate : as<Scatter>().write) {
    // Each axis must step past all that those with shorter strides reach, as digits do.
    const AxisSet axes = body.axes_of(coordinate);
    std::vector<std::pair<int64_t, int>> digits;
    for (int axis = 0; axis < rank(); ++axis) {
      if (has(axes, axis)) {
        digits.emplace_back(std::abs(body.stride_of(coordinate, axis).value_or(0)), axis);
      }
    }
    std::ranges::sort(digits);
    Dim reach = 0;
    const bool are_digits = std::ranges::all_of(digits, [&](const auto& digit) {
      return provably_at_most(
          std::exchange(reach, reach + (extents[digit.second] - 1) * digit.first) + 1, digit.first);
    });
    independent |= are_digits ? axes : 0;
  }
  return independent;
}

std::vector<int> LoopNest::loaded_values() const {
  std::vector<int> values;
  for (const Expr& expr : body.exprs) {
    if (expr.kind == Expr::Kind::Load) {
      values.push_back(expr.value);
    }
  }
  return values;
}

bool LoopNest::loads(int value) const {
  return std::ranges::any_of(body.exprs, [&](const Expr& expr) { return expr.loads(value); });
}

void LoopNest::gather_body(const std::vector<Expr>& from, const BodyCopier::Adjust& adjust) {
  BodyCopier copier(from, body, adjust);
  for (std::vector<int>* roots : {&results, &checks}) {
    for (int& root : *roots) {
      root = copier.copy(root);
    }
  }
  if (is<Scatter>()) {
    for (Index& coordinate : as<Scatter>().write) {
      coordinate = copier.copy(coordinate);
    }
  }
}

LoopNest LoopNest::part(int step, AxisSet axes) const {
  LoopNest map{.extents = extents, .results = {step}};
  map.gather_body(body.exprs);
  for (int axis = 0; axis < rank(); ++axis) {
    map.extents[axis] = has(axes, axis) ? extents[axis] : Dim(1);
  }
  return map;
}

LoopNest LoopNest::alone(int step) const {
  LoopNest map;
  std::vector<Index> renamed(rank());
  for (int axis = 0; axis < rank(); ++axis) {
    if (has(body[step].axes, axis)) {
      renamed[axis] = Index::axis(map.rank(), extents[axis]);
      map.extents.push_back(extents[axis]);
    }
  }
  BodyCopier copier(body.exprs, map.body, [&](Expr& copy) {
    substitute_axes(copy, [&](const Atom& atom) { return renamed[atom.variable]; });
    return kAbsent;
  });
  map.results = {copier.copy(step)};
  for (const int check : checks) {
    if (copier.has_copied(check)) {
      map.checks.push_back(copier.copy(check));
    }
  }
  return map;
}

double points_along(const Shape& extents, AxisSet axes) {
  double points = 1;
  for (int axis = 0; axis < extents.rank(); ++axis) {
    points *= has(axes, axis) ? static_cast<double>(size_hint(extents[axis])) : 1;
  }
  return points;
}

LoopNest copy_of(int value, DType dtype, const Shape& shape) {
  LoopNest copy{.extents = shape};
  copy.results = {copy.body.add(
      {.kind = Expr::Kind::Load, .dtype = dtype, .value = value, .index = copy.positions()})};
  return copy;
}

bool is_same_map(const LoopNest& a, const LoopNest& b) {
  return a.extents == b.extents && std::ranges::equal(a.body.exprs, b.body.exprs, is_same_step);
}

}  // namespace frit::schedule
