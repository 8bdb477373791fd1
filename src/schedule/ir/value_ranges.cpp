#include "schedule/ir/value_ranges.h"

#include <algorithm>
#include <cmath>

namespace frit::schedule {
namespace {

using graph::Op;

/// A double holds every integer below this.
constexpr double kExact = 0x1p52;
constexpr Bounds kUnknown{-0x1p64, 0x1p64};
/// A load is followed into the Map that computes it, through so many.
constexpr int kFurthestMap = 2;

Bounds either(const Bounds& a, const Bounds& b) {
  return {std::min(a.low, b.low), std::max(a.high, b.high)};
}

Bounds of_apply(const Expr& expr, const std::vector<Bounds>& known) {
  const Bounds a = known[expr.operands[0]];
  const Bounds b = known[expr.operands.back()];
  const bool is_natural = a.low >= 0 && b.low >= 0;
  switch (expr.op) {
    case Op::Cast:
    case Op::Bitcast:
      return a;
    case Op::Select:
      return either(known[expr.operands[1]], b);
    case Op::Add:
      return graph::image(a, b, std::plus());
    case Op::Sub:
      return graph::image(a, b, std::minus());
    case Op::Mul:
      return graph::image(a, b, std::multiplies());
    case Op::Minimum:
      return {std::min(a.low, b.low), std::min(a.high, b.high)};
    case Op::Maximum:
      return {std::max(a.low, b.low), std::max(a.high, b.high)};
    case Op::And:
      return {0, std::min(a.low >= 0 ? a.high : INFINITY, b.low >= 0 ? b.high : INFINITY)};
    case Op::Or:
    case Op::Xor:
      return is_natural ? Bounds{0, std::ldexp(2, std::ilogb(std::max({a.high, b.high, 1.0}))) - 1}
                        : kUnknown;
    case Op::ShiftLeft:
      return is_natural && b.high < 64 ? Bounds{0, std::ldexp(a.high, static_cast<int>(b.high))}
                                       : kUnknown;
    case Op::ShiftRight: {
      const double least = std::exp2(std::clamp(b.low, 0.0, 64.0));
      return either({std::floor(a.low / least), std::floor(a.high / least)},
                    {a.low < 0 ? -1.0 : 0, 0});
    }
    case Op::Div:
    case Op::FloorDiv:
      return is_natural && b.low > 0 ? Bounds{0, std::floor(a.high / b.low)} : kUnknown;
    case Op::Remainder:
      return b.low > 0 ? Bounds{0, b.high - 1} : kUnknown;
    default:
      return kUnknown;
  }
}

std::vector<Bounds> follow(const Pipeline& pipeline, const Body& body, int reach) {
  std::vector<Bounds> known;
  for (const Expr& expr : body.exprs) {
    const DType dtype = expr.dtype;
    if (is_floating(dtype)) {
      known.push_back(kUnknown);
      continue;
    }
    Bounds found = kUnknown;
    if (expr.kind == Expr::Kind::Constant) {
      found.low = found.high = graph::from_bits(expr.bits, dtype).to<double>();
    } else if (expr.kind == Expr::Kind::Position) {
      const Range range = expr.index[0].range();
      found = {static_cast<double>(graph::lower_bound(range.low)),
               static_cast<double>(graph::upper_bound(range.high))};
    } else if (expr.kind == Expr::Kind::Apply && dtype != DType::Bool) {
      found = of_apply(expr, known);
    } else if (expr.kind == Expr::Kind::Load && expr.terms == 1 && reach > 0) {
      if (const int id = pipeline.producer(expr.value);
          id != kAbsent && pipeline.stage(id).is<Map>() && pipeline.is_temporary(expr.value)) {
        found = follow(pipeline, pipeline.stage(id).body, reach - 1)[pipeline.stage(id).results[0]];
        found = expr.guard.empty() ? found : either(found, {});
      }
    }
    const Bounds all = bounds_of(dtype);
    const bool fits =
        found.low >= std::max(all.low, -kExact) && found.high <= std::min(all.high, kExact);
    known.push_back(fits ? found : all);
  }
  return known;
}

}  // namespace

Bounds bounds_of(DType dtype) {
  return {graph::lowest_value(dtype).to<double>(), graph::highest_value(dtype).to<double>()};
}

std::vector<Bounds> bounds_of(const Pipeline& pipeline, const Body& body) {
  return follow(pipeline, body, kFurthestMap);
}

}  // namespace frit::schedule
