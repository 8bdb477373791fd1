#include "schedule/attention/masked_values.h"

#include <algorithm>
#include <cmath>

namespace frit::schedule {
namespace {

using graph::Op;
using Masks = std::vector<Masked>;

/// A sliding window has two conditions, and each may be known either way.
constexpr size_t kMostMasks = 4;
/// Each costs a kernel.
constexpr size_t kMostAssumptions = 8;

void merge(std::vector<Assumption>& all, const std::vector<Assumption>& more) {
  std::ranges::copy_if(more, std::back_inserter(all),
                       [&](const Assumption& each) { return std::ranges::count(all, each) == 0; });
}

/// Whether it moves by a known number along each axis.
bool is_direct(const Index& index) {
  return index.is_affine() && (index.axes() & kAnyLoaded) == 0 &&
         std::ranges::all_of(index.terms(), &Dim::is_constant, &Index::Term::coefficient);
}

/// The int64 steps that are sums of positions, and cannot wrap.
std::optional<Index> as_index(const Body& body, int step, int depth = 4) {
  constexpr int64_t kSmall = int64_t{1} << 40;
  const Expr& expr = body[step];
  if (expr.kind == Expr::Kind::Position) {
    const Index& index = expr.index[0];
    return is_direct(index) ? std::optional(index) : std::nullopt;
  }
  if (expr.dtype == DType::Int64 && expr.kind == Expr::Kind::Constant) {
    const auto value = static_cast<int64_t>(expr.bits);
    return value > -kSmall && value < kSmall ? std::optional(Index(value)) : std::nullopt;
  }
  if (expr.kind != Expr::Kind::Apply || (expr.op != Op::Add && expr.op != Op::Sub) || depth == 0) {
    return std::nullopt;
  }
  const std::optional<Index> a = as_index(body, expr.operands[0], depth - 1);
  const std::optional<Index> b = as_index(body, expr.operands[1], depth - 1);
  return a && b ? std::optional(expr.op == Op::Add ? *a + *b : *a - *b) : std::nullopt;
}

class Follower {
 public:
  Follower(int stage, const Body& body, const std::vector<Masks>& of_values)
      : stage_(stage), body_(body) {
    for (const Expr& expr : body.exprs) {
      masks_.push_back(expr.kind == Expr::Kind::Load    ? of_load(expr, of_values[expr.value])
                       : expr.kind == Expr::Kind::Apply ? of_apply(expr)
                                                        : Masks());
    }
  }

  const Masks& operator[](int step) const { return masks_[step]; }

 private:
  Masks of_load(const Expr& load, const Masks& of_value) const {
    Masks masks;
    if (of_value.empty() || !load.guard.empty() || !std::ranges::all_of(load.index, is_direct)) {
      return masks;
    }
    for (Masked masked : of_value) {
      masked.condition =
          masked.condition.substitute([&](const Atom& axis) { return load.index[axis.variable]; });
      masks.push_back(std::move(masked));
    }
    return masks;
  }

  Masks of_apply(const Expr& expr) const {
    if (expr.op == Op::Less || expr.op == Op::LessEqual) {
      const std::optional<Index> a = as_index(body_, expr.operands[0]);
      const std::optional<Index> b = as_index(body_, expr.operands[1]);
      if (a && b) {
        const Index holds = *b - *a - (expr.op == Op::Less ? 1 : 0);
        return {{holds, false}, {holds * -1 - 1, true}};
      }
    }
    Masks masks;
    for (const int operand : expr.operands) {
      for (const Masked& masked : masks_[operand]) {
        const bool is_new = std::ranges::count(masks, masked.condition, &Masked::condition) == 0;
        if (const std::optional<Masked> result = follow(expr, masked.condition);
            result && is_new && masks.size() < kMostMasks &&
            result->assumptions.size() <= kMostAssumptions) {
          masks.push_back(*result);
        }
      }
    }
    return masks;
  }

  std::optional<Masked> known(int step, const Index& condition) const {
    if (body_[step].kind == Expr::Kind::Constant) {
      return Masked{condition, graph::from_bits(body_[step].bits, body_[step].dtype)};
    }
    const auto found = std::ranges::find(masks_[step], condition, &Masked::condition);
    return found == masks_[step].end() ? std::nullopt : std::optional(*found);
  }

  std::optional<Masked> follow_select(const Expr& select, const std::optional<Masked>& choice,
                                      const Index& condition) const {
    std::optional<Masked> if_true = known(select.operands[1], condition);
    const std::optional<Masked> if_false = known(select.operands[2], condition);
    if (choice && choice->assumptions.empty()) {
      return choice->fill.to<bool>() ? if_true : if_false;
    }
    const auto bits = [&](const Masked& masked) {
      return graph::to_bits(masked.fill, select.dtype);
    };
    if (!if_true || !if_false || bits(*if_true) != bits(*if_false)) {
      return std::nullopt;
    }
    merge(if_true->assumptions, if_false->assumptions);
    return if_true;
  }

  std::optional<Masked> follow(const Expr& expr, const Index& condition) const {
    std::vector<Scalar> fills;
    std::vector<Assumption> assumptions;
    for (const int operand : expr.operands) {
      if (const std::optional<Masked> masked = known(operand, condition)) {
        fills.push_back(masked->fill);
        merge(assumptions, masked->assumptions);
      }
    }
    const std::optional<Masked> first = known(expr.operands[0], condition);
    if (expr.op == Op::Select) {
      return follow_select(expr, first, condition);
    }
    const auto result = [&](const Scalar& fill) {
      return Masked{condition, graph::from_bits(graph::to_bits(fill, expr.dtype), expr.dtype),
                    assumptions};
    };
    if (fills.size() == expr.operands.size() && graph::info(expr.op).fold != nullptr) {
      return result(graph::info(expr.op).fold(fills));
    }
    const auto fill = fills[0].to<double>();
    if (expr.dtype == DType::Bool) {
      const bool decides = expr.op == Op::Not || expr.op == (fill == 0 ? Op::And : Op::Or);
      return decides ? std::optional(result((fill != 0) != (expr.op == Op::Not))) : std::nullopt;
    }
    if (expr.op == Op::Exp && fill == -INFINITY) {
      return result(0);
    }
    // What a softmax does next: it subtracts a row's maximum, and divides by its denominator.
    const bool survives = (fill == -INFINITY && expr.op == Op::Sub && first) ||
                          (fill == 0 && (expr.op == Op::Mul || (expr.op == Op::Div && first)));
    if (!survives || fills.size() != 1) {
      return std::nullopt;
    }
    if (const int other = expr.operands[first ? 1 : 0]; is_floating(expr.dtype)) {
      assumptions.push_back(expr.op == Op::Sub ? Assumption{stage_, other}
                                               : moderate(stage_, other, expr.op == Op::Div));
    }
    return result(fills[0]);
  }

  const int stage_;
  const Body& body_;
  std::vector<Masks> masks_;
};

}  // namespace

MaskedResults masked_results(const Pipeline& pipeline) {
  MaskedResults of_stages(pipeline.stages().size());
  std::vector<Masks> of_values(pipeline.values().size());
  for (const int id : pipeline.order()) {
    const Stage& stage = pipeline.stage(id);
    const Follower follower(id, stage.body, of_values);
    for (const int result : stage.results) {
      of_stages[id].push_back(follower[result]);
    }
    if (stage.is<Map>()) {
      of_values[stage.value] = of_stages[id][0];
    }
  }
  return of_stages;
}

}  // namespace frit::schedule
