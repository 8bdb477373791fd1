#include "schedule/attention/assumptions.h"

#include <algorithm>
#include <functional>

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
    const Body& body = pipeline.stage(of.stage).body;
    const Expr& expr = body[of.step];
    if (expr.op == Op::Cast && size_of(body[expr.operands[0]].dtype) < size_of(expr.dtype)) {
      of.step = expr.operands[0];
      continue;
    }
    // A guarded load may give zero.
    if (expr.kind != Expr::Kind::Load || (!expr.guard.empty() && of.least != 0)) {
      return of;
    }
    const int producer = pipeline.producer(expr.value);
    if (!(pipeline.value(expr.value).is_packed() || is_member(cluster, producer)) ||
        !pipeline.stage(producer).is<Map>()) {
      return of;
    }
    of.stage = producer;
    of.step = pipeline.stage(of.stage).results[0];
  }
}

LoopNest test_of(const Stage& stage, const Assumption& of) {
  LoopNest test = stage.alone(of.step);
  Body& body = test.body;
  const DType dtype =
      body[test.results[0]].dtype == DType::Float64 ? DType::Float64 : DType::Float32;
  const int size = body.apply(Op::Abs, {body.cast(test.results[0], dtype)});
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
               std::span<const Assumption> assumptions, std::vector<LoopNest>& tests) {
  std::vector<LoopNest> all = tests;
  for (const Assumption& assumption : assumptions) {
    const Assumption source = at_source(pipeline, cluster, assumption);
    const Stage& stage = pipeline.stage(source.stage);
    if (always_holds(stage.body[source.step], source)) {
      continue;
    }
    LoopNest test = test_of(stage, source);
    const Stage& user = pipeline.stage(assumption.stage);
    if (!is_member(cluster, assumption.stage) ||
        user.points(~user.body[assumption.step].axes) <= kFewUses ||
        std::ranges::any_of(test.loaded_values(), [&](int value) {
          return is_member(cluster, pipeline.producer(value));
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
