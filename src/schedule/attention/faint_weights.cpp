#include "schedule/attention/faint_weights.h"

#include <algorithm>
#include <cmath>

#include "schedule/attention/assumptions.h"

namespace frit::schedule {
namespace {

using graph::Op;

/// Leaves room above the subnormal numbers, which begin at -87.3, for a division by the
/// denominator.
constexpr double kFaintExponent = -80;
/// A faint term is then under 2^-55 of the maximum's.
constexpr double kLeastFactor = 0x1p-40;
constexpr double kMostFactor = 0x1p20;

/// Whether nothing but the softmax's sums can see its weights.
bool is_private(const Pipeline& pipeline, const Cluster& cluster, const OnlineSoftmax& softmax) {
  return std::ranges::all_of(softmax.walking, [&](const std::pair<int, int>& walker) {
    const Stage& stage = pipeline.stage(walker.first);
    return !stage.is<Map>() ||
           (std::ranges::find(cluster.members, walker.first, &Member::stage)->home == Home::Tile &&
            std::ranges::none_of(softmax.waiting,
                                 [&](int id) { return pipeline.stage(id).loads(stage.value); }));
  });
}

}  // namespace

std::vector<LoopNest> tests_for_faint_weights(const Pipeline& pipeline, const Cluster& cluster,
                                              const OnlineSoftmax& softmax) {
  std::vector<Assumption> assumptions;
  for (const OnlineSoftmax::Sum& sum : softmax.sums) {
    for (const auto& [stage, step, op] : sum.factors) {
      if (op != Op::Mul || sum.factors.size() > 1) {
        return {};
      }
      assumptions.push_back({stage, step, kLeastFactor, kMostFactor});
    }
  }
  std::vector<LoopNest> tests;
  if (pipeline.result_of(softmax.maximum).dtype == DType::Float32 &&
      is_private(pipeline, cluster, softmax)) {
    add_tests(pipeline, cluster, assumptions, tests);
  }
  return tests;
}

void drop_faint_weights(Pipeline& pipeline, const OnlineSoftmax& softmax, int failed) {
  for (const auto& [id, weight] : softmax.weights) {
    Body& body = pipeline.edit_stage(id).body;
    const int exponent = body[weight].operands[0];
    const int none = body.constant(-INFINITY, DType::Float32);
    const int least = body.apply(
        Op::Select, {body.add({.kind = Expr::Kind::Load, .dtype = DType::Bool, .value = failed}),
                     none, body.constant(kFaintExponent, DType::Float32)});
    const int kept =
        body.apply(Op::Select, {body.apply(Op::Less, {exponent, least}), none, exponent});
    body.exprs[weight].operands = {kept};
  }
}

}  // namespace frit::schedule
