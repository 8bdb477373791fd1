#include "schedule/attention/assumptions.h"

#include <algorithm>
#include <functional>
#include <optional>

namespace frit::schedule {
namespace {

using graph::Op;

constexpr double kModerate = 0x1p30;
/// A stage must use each tested element more often than this.
constexpr double kFewUses = 4;

bool is_member(const Cluster& cluster, int stage) {
  return std::ranges::count(cluster.members, stage, &Member::stage) != 0;
}

/// Looks through widening, and through the Maps that fill a tile or pack an operand.
Assumption at_source(const Pipeline& pipeline, const Cluster& cluster, Assumption of) {
  while (true) {
    const Body& body = pipeline.stages[of.stage].body;
    const Expr& expr = body[of.step];
    if (expr.op == Op::Cast && size_of(body[expr.operands[0]].dtype) < size_of(expr.dtype)) {
      of.step = expr.operands[0];
      continue;
    }
    // A guarded load may give zero.
    if (expr.kind != Expr::Kind::Load || (!expr.guard.empty() && of.least != 0)) {
      return of;
    }
    const ValueInfo& value = pipeline.values[expr.value];
    if (!(value.is_packed || is_member(cluster, value.producer)) ||
        pipeline.stages[value.producer].kind != Stage::Kind::Map) {
      return of;
    }
    of.stage = value.producer;
    of.step = pipeline.stages[of.stage].results[0];
  }
}

Stage test_of(const Stage& stage, const Assumption& of) {
  Stage test = stage.alone(of.step);
  Body& body = test.body;
  const DType dtype =
      body[test.results[0]].dtype == DType::Float64 ? DType::Float64 : DType::Float32;
  const int size =
      body.apply(Op::Abs, {body[test.results[0]].dtype == dtype
                               ? test.results[0]
                               : body.add({Expr::Kind::Apply, dtype, Op::Cast, test.results})});
  int holds = body.apply(Op::LessEqual, {size, body.constant(of.most, dtype)});
  if (of.least != 0) {
    holds = body.apply(Op::And,
                       {holds, body.apply(Op::LessEqual, {body.constant(of.least, dtype), size})});
  }
  test.results = {body.apply(Op::Not, {holds})};
  return test;
}

bool always_holds(const Expr& expr, const Assumption& of) {
  if (expr.kind != Expr::Kind::Constant) {
    return expr.dtype == DType::Bool && of.least == 0;
  }
  const double size = std::abs(graph::from_bits(expr.bits, expr.dtype).to<double>());
  return size >= of.least && size <= of.most;
}

}  // namespace

Assumption moderate(int stage, int step, bool divides) {
  return divides ? Assumption{stage, step, 1 / kModerate} : Assumption{stage, step, 0, kModerate};
}

bool add_tests(const Pipeline& pipeline, const Cluster& cluster,
               std::span<const Assumption> assumptions, std::vector<Stage>& tests) {
  std::vector<Stage> all = tests;
  for (const Assumption& assumption : assumptions) {
    const Assumption source = at_source(pipeline, cluster, assumption);
    const Stage& stage = pipeline.stages[source.stage];
    if (always_holds(stage.body[source.step], source)) {
      continue;
    }
    Stage test = test_of(stage, source);
    const Stage& user = pipeline.stages[assumption.stage];
    if (!is_member(cluster, assumption.stage) ||
        user.points(~user.body[assumption.step].axes) <= kFewUses ||
        std::ranges::any_of(test.operands(), [&](int value) {
          return is_member(cluster, pipeline.values[value].producer);
        })) {
      return false;
    }
    if (std::ranges::none_of(all, std::bind_front(is_same_map, std::cref(test)))) {
      all.push_back(std::move(test));
    }
  }
  tests = std::move(all);
  return true;
}

}  // namespace frit::schedule
