#include "schedule/cpu/constants.h"

#include <algorithm>

#include "graph/ir/shape.h"

namespace frit::schedule {
namespace {

bool is_static(const Index& index) {
  return index.constant().is_constant() &&
         std::ranges::all_of(index.terms(), [](const Index::Term& term) {
           return term.coefficient.is_constant() && is_static(term.atom->left) &&
                  is_static(term.atom->right);
         });
}

}  // namespace

bool is_constant(const Pipeline& pipeline, const Stage& stage) {
  const auto is_load = [](const Expr& expr) { return expr.kind == Expr::Kind::Load; };
  // A bad index is reported in every run.
  const auto is_fixed = [&](const Expr& expr) {
    return expr.kind != Expr::Kind::Check &&
           (!is_load(expr) || pipeline.values[expr.value].is_constant) &&
           std::ranges::all_of(expr.index, is_static) && std::ranges::all_of(expr.guard, is_static);
  };
  return std::ranges::all_of(stage.body.exprs, is_fixed) &&
         std::ranges::any_of(stage.body.exprs, is_load) && graph::is_constant(stage.extents);
}

void mark_constants(Pipeline& pipeline) {
  std::vector<bool> is_replaced(pipeline.values.size());
  for (const ValueInfo& value : pipeline.values) {
    if (value.replaces != kAbsent) {
      is_replaced[value.replaces] = true;
    }
  }
  for (const int id : pipeline.order) {
    const Stage& stage = pipeline.stages[id];
    ValueInfo& value = pipeline.values[stage.value];
    value.is_constant = value.output == kAbsent && value.replaces == kAbsent &&
                        value.stored_to == kAbsent && graph::is_constant(value.shape) &&
                        value.shape.numel() != 0 && !is_replaced[stage.value] &&
                        stage.kind != Stage::Kind::Scatter && is_constant(pipeline, stage);
  }
}

}  // namespace frit::schedule
