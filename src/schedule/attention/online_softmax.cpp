#include "schedule/attention/online_softmax.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <map>
#include <set>

#include "graph/ir/shape.h"
#include "schedule/backend.h"
#include "schedule/tiling/tile_axes.h"

namespace frit::schedule {
namespace {

using graph::Op;

/// How a step depends on the maximum. Where that is -inf, all the terms of a sum are 0, or all are
/// NaN.
struct Dependence {
  enum class Form : uint8_t {
    Free,         ///< Not at all.
    Maximum,      ///< It is the maximum, wherever that is not -inf.
    NoMaximum,    ///< True only where the maximum is -inf.
    Shifted,      ///< x - maximum
    Weight,       ///< exp(x - maximum)
    Term,         ///< A weight times what is free, and perhaps over a denominator.
    Denominator,  ///< The sum of the weights, which is at least 1.
    Inverse,      ///< 1 / denominator
    Other,
  };

  Form form = Form::Free;
  /// The axes that stand for the maximum's, and for the one that it reduces.
  std::vector<int> rows = {};
  int along = kAbsent;
  int denominator = kAbsent;
  std::vector<OnlineSoftmax::Factor> factors = {};

  bool is_term() const { return form == Form::Weight || form == Form::Term; }
};
using Form = Dependence::Form;

Dependence as(Form form, Dependence dependence) {
  dependence.form = form;
  return dependence;
}

Dependence scaled(Dependence term, const OnlineSoftmax::Factor& factor) {
  term.factors.push_back(factor);
  return as(Form::Term, std::move(term));
}

Dependence over_denominator(Dependence term, const Dependence& denominator) {
  if (!term.is_term() || term.denominator != kAbsent || denominator.rows != term.rows) {
    return {Form::Other};
  }
  term.denominator = denominator.denominator;
  return as(Form::Term, std::move(term));
}

/// The dependences of one stage's steps.
class Follower {
 public:
  Follower(int id, const Stage& stage, const Stage& maximum,
           const std::map<int, Dependence>& of_values)
      : id_(id), stage_(stage), maximum_(maximum) {
    for (const Expr& expr : stage.body.exprs) {
      const auto is_free = [&](int step) { return steps_[step].form == Form::Free; };
      const auto known = of_values.find(expr.value);
      if (expr.kind == Expr::Kind::Load && known != of_values.end()) {
        steps_.push_back(of_load(expr, known->second));
      } else if (std::ranges::all_of(expr.operands, is_free)) {
        steps_.emplace_back();
      } else {
        steps_.push_back(expr.kind == Expr::Kind::Apply ? of_apply(expr) : Dependence{Form::Other});
      }
    }
  }

  Dependence result() const {
    if (std::ranges::count(steps_, Form::Other, &Dependence::form) != 0) {
      return {Form::Other};
    }
    if (std::ranges::count(steps_, Form::Free, &Dependence::form) == std::ssize(steps_)) {
      return {};
    }
    if (!stage_.has_plain_terms()) {
      return {Form::Other};
    }
    return stage_.results.size() == 1 ? steps_[stage_.results[0]] : product_of(stage_.results);
  }

  bool is_weight(int step) const {
    return steps_[step].form == Form::Weight && stage_.body[step].op == Op::Exp;
  }

 private:
  Dependence product_of(std::span<const int> steps) const {
    const int side = steps_[steps[0]].is_term() ? 0 : 1;
    const Dependence& term = steps_[steps[side]];
    const Dependence& factor = steps_[steps[1 - side]];
    if (term.is_term() && factor.form == Form::Free) {
      return scaled(term, {id_, steps[1 - side]});
    }
    return factor.form == Form::Inverse ? over_denominator(term, factor) : Dependence{Form::Other};
  }

  Dependence of_load(const Expr& load, Dependence dependence) const {
    bool is_plain = load.guard.empty() && dependence.form != Form::Other;
    AxisSet taken = 0;
    const auto rename = [&](int& axis) {
      const Index& index = load.index[axis];
      axis = std::countr_zero(index.axes());
      is_plain &= axis < stage_.rank() && index == stage_.position(axis) && !has(taken, axis);
      taken |= index.axes();
    };
    std::ranges::for_each(dependence.rows, rename);
    if (dependence.along != kAbsent) {
      rename(dependence.along);
    }
    return is_plain ? dependence : Dependence{Form::Other};
  }

  Dependence of_apply(const Expr& expr) const {
    const Dependence& a = steps_[expr.operands.front()];
    const Dependence& b = steps_[expr.operands.back()];
    const Dependence& bound = a.form == Form::Free ? b : a;
    const double other =
        number(a.form == Form::Free ? expr.operands.front() : expr.operands.back());
    if (expr.op == Op::Sub && a.form == Form::Free && b.form == Form::Maximum) {
      return shifted(expr.operands[0], b.rows);
    }
    if (expr.op == Op::Exp && a.form == Form::Shifted) {
      return as(Form::Weight, a);
    }
    if (expr.op == Op::Cast && a.is_term() && is_floating(expr.dtype)) {
      return scaled(a, {id_, expr.operands[0], Op::Cast});
    }
    if (expr.op == Op::Mul) {
      return product_of(expr.operands);
    }
    if (expr.op == Op::Div && a.is_term() && b.form == Form::Free) {
      return scaled(a, {id_, expr.operands[1], Op::Div});
    }
    if (expr.op == Op::Div && b.form == Form::Denominator) {
      return other == 1 ? as(Form::Inverse, b) : over_denominator(a, b);
    }
    if (expr.op == Op::Maximum && bound.form == Form::Denominator && other <= 1) {
      return bound;
    }
    if (expr.op == Op::Equal && ((bound.form == Form::Maximum && other == -INFINITY) ||
                                 (bound.form == Form::Denominator && other == 0))) {
      return as(Form::NoMaximum, bound);
    }
    return expr.op == Op::Select ? of_select(expr.operands) : Dependence{Form::Other};
  }

  Dependence of_select(std::span<const int> operands) const {
    const Dependence& condition = steps_[operands[0]];
    const bool keeps_first = steps_[operands[1]].form != Form::Free;
    const Dependence& kept = steps_[operands[keeps_first ? 1 : 2]];
    const double fill = number(operands[keeps_first ? 2 : 1]);
    if (condition.form == Form::Free && kept.is_term() && fill == 0) {
      return scaled(kept, {id_, operands[0], Op::Select});
    }
    const bool is_harmless =
        kept.is_term()
            ? fill == 0
            : std::isfinite(fill) && (kept.form == Form::Maximum || kept.form == Form::Denominator);
    return condition.form == Form::NoMaximum && condition.rows == kept.rows && !keeps_first &&
                   is_harmless
               ? kept
               : Dependence{Form::Other};
  }

  /// NaN unless the step is a constant.
  double number(int step) const {
    const Expr& expr = stage_.body[step];
    return expr.kind == Expr::Kind::Constant ? graph::from_bits(expr.bits, expr.dtype).to<double>()
                                             : NAN;
  }

  /// Only the maximum of x itself keeps exp(x - maximum) from overflowing on the way.
  Dependence shifted(int x, const std::vector<int>& rows) const {
    for (int along = 0; along < stage_.rank(); ++along) {
      std::vector<int> axes = rows;
      axes.push_back(along);
      const auto extent_of = [&](int axis) { return stage_.extents[axis]; };
      if (std::ranges::count(rows, along) == 0 &&
          std::ranges::equal(axes, maximum_.extents, {}, extent_of) && find_operand(axes) == x) {
        return {Form::Shifted, rows, along};
      }
    }
    return {Form::Other};
  }

  /// The step that computes what the maximum reduces, with `axes` for the maximum's.
  int find_operand(const std::vector<int>& axes) const {
    const std::vector<Expr>& own = stage_.body.exprs;
    Body matched = stage_.body;
    BodyCopier copier(maximum_.body.exprs, matched, [&](Expr& copy) {
      substitute_axes(copy, [&](const Atom& atom) { return stage_.position(axes[atom.variable]); });
      const auto same = std::ranges::find_if(own, std::bind_front(is_same_step, std::cref(copy)));
      return same == own.end() ? kAbsent : static_cast<int>(same - own.begin());
    });
    return copier.copy(maximum_.results[0]);
  }

  const int id_;
  const Stage& stage_;
  const Stage& maximum_;
  std::vector<Dependence> steps_;
};

bool is_maximum_of_long_rows(const Pipeline& pipeline, const Stage& stage, const Target& target) {
  return is_row_maximum(pipeline, stage) && graph::is_constant(stage.extents) &&
         backend_of(target).has_long_rows(pipeline, stage, target);
}

bool sums_along_rows(const Stage& stage, const Dependence& terms) {
  const bool adds = stage.is<Contract>() || (stage.is<Reduce>() && stage.combiner() == Op::Add);
  return adds && terms.is_term() && stage.reduced() == bit(terms.along);
}

/// Early weights are too large for a while, so a factor could take them out of float16's range.
bool may_overflow(const Pipeline& pipeline, const OnlineSoftmax::Sum& sum) {
  bool is_scaled = false;
  return std::ranges::any_of(sum.factors, [&](const OnlineSoftmax::Factor& factor) {
    is_scaled |= factor.op == Op::Mul || factor.op == Op::Div;
    return is_scaled && factor.op == Op::Cast &&
           pipeline.stage(factor.stage).body[factor.step].dtype == DType::Float16;
  });
}

/// The stages that write or read values as large as all the maximum's rows, and those between them.
/// It is empty if such a value must be in memory anyway.
std::vector<int> stages_around(const Pipeline& pipeline, int maximum,
                               const std::vector<std::vector<int>>& readers) {
  const auto is_large = [&](int value) {
    return static_cast<double>(size_hint(pipeline.value(value).shape.numel())) >=
           pipeline.stage(maximum).points();
  };
  std::set<int> found;
  for (std::vector<int> open{maximum}; !open.empty();) {
    const int id = open.back();
    open.pop_back();
    if (id == kAbsent || !found.insert(id).second) {
      continue;
    }
    const Stage& stage = pipeline.stage(id);
    const ValueInfo& value = pipeline.value(stage.value);
    if (found.size() > kMostMembers || (is_large(stage.value) && value.output() != kAbsent)) {
      return {};
    }
    for (const Expr& load : stage.body.exprs) {
      if (load.kind == Expr::Kind::Load && !stage.is<Contract>() && is_large(load.value)) {
        open.push_back(pipeline.producer(load.value));
      }
    }
    for (const int reader : readers[stage.value]) {
      const bool is_between =
          std::ranges::any_of(readers[pipeline.stage(reader).value], [&](int next) {
            return pipeline.stage(next).points() >= pipeline.stage(maximum).points();
          });
      if (is_large(stage.value) || (is_between && !stage.is<Contract>())) {
        open.push_back(reader);
      }
    }
  }
  std::vector<int> stages;
  std::ranges::copy_if(pipeline.order(), std::back_inserter(stages),
                       [&](int id) { return found.contains(id); });
  return stages;
}

}  // namespace

bool is_row_maximum(const Pipeline& pipeline, const Stage& stage) {
  return stage.is<Reduce>() && stage.combiner() == Op::Maximum &&
         is_floating(pipeline.value(stage.value).dtype) && std::has_single_bit(stage.reduced()) &&
         stage.partials() == nullptr;
}

OnlineSoftmax follow_maximum(const Pipeline& pipeline, int id, std::span<const int> later,
                             bool through_casts) {
  const Stage& maximum = pipeline.stage(id);
  OnlineSoftmax softmax{
      .maximum = id, .walking = {{id, maximum.rank() - 1}}, .of_rows = {maximum.value}};
  std::map<int, Dependence> of_values{
      {maximum.value, {Form::Maximum, graph::first_axes(maximum.rank() - 1)}}};
  for (const int each : later) {
    const Stage& stage = pipeline.stage(each);
    const Follower follower(each, stage, maximum, of_values);
    Dependence dependence = follower.result();
    if (!through_casts &&
        std::ranges::count(dependence.factors, Op::Cast, &OnlineSoftmax::Factor::op) != 0) {
      dependence = {Form::Other};
    }
    const bool is_sum = sums_along_rows(stage, dependence);
    if (dependence.form == Form::Other ||
        (dependence.form != Form::Free && !is_sum && !stage.is<Map>())) {
      softmax.waiting.push_back(each);
      dependence = {Form::Other};
    } else if (dependence.along != kAbsent) {
      softmax.walking.emplace_back(each, dependence.along);
      for (int step = 0; step < stage.body.size(); ++step) {
        if (follower.is_weight(step)) {
          softmax.weights.emplace_back(each, step);
        }
      }
    }
    if (is_sum) {
      const bool is_denominator = dependence.form == Form::Weight &&
                                  stage.rank() == maximum.rank() && stage.partials() == nullptr;
      softmax.sums.push_back(
          {each, dependence.rows, dependence.denominator, dependence.factors, is_denominator});
      dependence = is_denominator ? Dependence{Form::Denominator, dependence.rows, kAbsent,
                                               static_cast<int>(softmax.sums.size()) - 1}
                                  : Dependence{Form::Other};
    }
    if (dependence.form != Form::Free) {
      of_values[stage.value] = dependence;
    }
    if (dependence.form != Form::Free && dependence.form != Form::Other &&
        dependence.along == kAbsent) {
      softmax.of_rows.push_back(stage.value);
    }
  }
  return softmax;
}

std::vector<OnlineSoftmax> follow_maxima(const Pipeline& pipeline, std::span<const int> stages) {
  std::vector<OnlineSoftmax> found;
  for (size_t place = 0; place < stages.size(); ++place) {
    if (is_row_maximum(pipeline, pipeline.stage(stages[place]))) {
      found.push_back(follow_maximum(pipeline, stages[place], stages.subspan(place + 1), true));
    }
  }
  return found;
}

std::optional<OnlineSoftmax> find_online_softmax(const Pipeline& pipeline,
                                                 std::span<const int> stages,
                                                 const Target& target) {
  const auto maximum = std::ranges::find_if(stages, [&](int id) {
    return is_maximum_of_long_rows(pipeline, pipeline.stage(id), target);
  });
  if (maximum == stages.end()) {
    return std::nullopt;
  }
  OnlineSoftmax softmax = follow_maximum(pipeline, *maximum, {maximum + 1, stages.end()},
                                         backend_of(target).rescales_rounded_weights);
  if (std::ranges::any_of(softmax.sums, std::bind_front(may_overflow, std::cref(pipeline)))) {
    return std::nullopt;
  }
  const bool multiplies = !softmax.sums.empty() && std::ranges::any_of(stages, [&](int id) {
    return pipeline.stage(id).is<Contract>();
  });
  return multiplies ? std::optional(std::move(softmax)) : std::nullopt;
}

std::vector<std::vector<int>> online_softmax_groups(const Pipeline& pipeline,
                                                    const Target& target) {
  std::vector<std::vector<int>> groups;
  std::vector<std::vector<int>> readers;
  for (const int id : pipeline.order()) {
    if (is_maximum_of_long_rows(pipeline, pipeline.stage(id), target)) {
      readers = readers.empty() ? pipeline.readers() : std::move(readers);
      std::vector<int> stages = stages_around(pipeline, id, readers);
      if (const std::optional<OnlineSoftmax> softmax =
              find_online_softmax(pipeline, stages, target);
          softmax && softmax->waiting.empty()) {
        groups.push_back(std::move(stages));
      }
    }
  }
  return groups;
}

void group_online_softmax(Schedule& schedule) {
  std::ranges::copy(online_softmax_groups(schedule.pipeline, schedule.target),
                    std::back_inserter(schedule.groups));
}

}  // namespace frit::schedule
