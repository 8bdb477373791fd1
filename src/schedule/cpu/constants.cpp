#include "schedule/cpu/constants.h"

#include <algorithm>

#include "graph/ir/shape.h"

namespace frit::schedule::cpu {
namespace {

bool is_static(const Index& index) {
  return index.constant().is_constant() &&
         std::ranges::all_of(index.terms(), [](const Index::Term& term) {
           return term.coefficient.is_constant() && is_static(term.atom->left) &&
                  is_static(term.atom->right);
         });
}

}  // namespace

bool is_constant(const Pipeline& pipeline, const LoopNest& stage) {
  const auto is_load = [](const Expr& expr) { return expr.kind == Expr::Kind::Load; };
  // A bad index is reported in every run.
  const auto is_fixed = [&](const Expr& expr) {
    return expr.kind != Expr::Kind::Check &&
           (!is_load(expr) || pipeline.value(expr.value).is_constant) &&
           std::ranges::all_of(expr.index, is_static) && std::ranges::all_of(expr.guard, is_static);
  };
  return std::ranges::all_of(stage.body.exprs, is_fixed) &&
         std::ranges::any_of(stage.body.exprs, is_load) && graph::is_constant(stage.extents);
}

void mark_constants(Schedule& schedule) {
  Pipeline& pipeline = schedule.pipeline;
  std::vector<bool> is_replaced(pipeline.values().size());
  for (int id = 0; id < std::ssize(is_replaced); ++id) {
    ValueInfo& value = pipeline.edit_value(id);
    if (value.input() != kAbsent) {
      value.is_constant = schedule.graph.inputs[value.input()].identity != 0;
    }
    if (value.replaces != kAbsent) {
      is_replaced[value.replaces] = true;
    }
  }
  for (const int id : pipeline.order()) {
    const Stage& stage = pipeline.stage(id);
    ValueInfo& value = pipeline.edit_value(stage.value);
    value.is_constant = value.output() == kAbsent && value.replaces == kAbsent &&
                        value.stored_to() == kAbsent && graph::is_constant(value.shape) &&
                        value.shape.numel() != 0 && !is_replaced[stage.value] &&
                        !stage.is<Scatter>() && is_constant(pipeline, stage);
  }
}

}  // namespace frit::schedule::cpu
