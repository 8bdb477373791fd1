#include "schedule/ir/body.h"

#include <algorithm>
#include <utility>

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

int Body::cast(int operand, DType dtype) {
  return exprs[operand].dtype == dtype
             ? operand
             : add({Expr::Kind::Apply, dtype, graph::Op::Cast, {operand}});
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

std::optional<int64_t> Body::stride_hint(const Index& index, int axis) const {
  constexpr int64_t kLeastSymbolic = 4;
  const std::optional<Dim> stride = exact_stride(index, axis);
  if (!stride) {
    return std::nullopt;
  }
  return stride->is_constant() ? stride->value()
                               : std::max(std::abs(size_hint(*stride)), kLeastSymbolic);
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

}  // namespace frit::schedule
