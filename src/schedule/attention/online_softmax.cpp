#include "schedule/attention/online_softmax.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <map>
#include <set>

#include "graph/ir/shape.h"
#include "schedule/tiling/tile_axes.h"

namespace frit::schedule {
namespace {

using graph::Op;

/// A row is long if the second cache cannot hold this many, which a contraction needs to be fast.
constexpr int64_t kRowsInCache = 192;
/// A GPU multiplies faster in its library, so it streams only where the rows would fill its cache
/// this many times, and so may not fit its memory either.
constexpr int64_t kLeastGpuCaches = 8;

/// How a step depends on the peak. Where that is -inf, all the terms of a sum are 0, or all are
/// NaN.
struct Fact {
  enum class Form : uint8_t {
    Free,     ///< Not at all.
    Peak,     ///< It is the peak, wherever that is not -inf.
    NoPeak,   ///< True only where the peak is -inf.
    Shifted,  ///< x - peak
    Weight,   ///< exp(x - peak)
    Term,     ///< A weight times what is free, and perhaps over a total.
    Total,    ///< The sum of the weights, which is at least 1.
    Inverse,  ///< 1 / total
    Other,
  };

  Form form = Form::Free;
  /// The axes that stand for the peak's, and for the one that it reduces.
  std::vector<int> rows = {};
  int along = kAbsent;
  int total = kAbsent;
  std::vector<Stream::Factor> factors = {};

  bool is_term() const { return form == Form::Weight || form == Form::Term; }
};
using Form = Fact::Form;

Fact as(Form form, Fact fact) {
  fact.form = form;
  return fact;
}

Fact scaled(Fact term, const Stream::Factor& factor) {
  term.factors.push_back(factor);
  return as(Form::Term, std::move(term));
}

Fact over_total(Fact term, const Fact& total) {
  if (!term.is_term() || term.total != kAbsent || total.rows != term.rows) {
    return {Form::Other};
  }
  term.total = total.total;
  return as(Form::Term, std::move(term));
}

/// The facts of one stage's steps.
class Follower {
 public:
  Follower(int id, const Stage& stage, const Stage& peak, const std::map<int, Fact>& of_values)
      : id_(id), stage_(stage), peak_(peak) {
    for (const Expr& expr : stage.body.exprs) {
      const auto is_free = [&](int step) { return facts_[step].form == Form::Free; };
      const auto known = of_values.find(expr.value);
      if (expr.kind == Expr::Kind::Load && known != of_values.end()) {
        facts_.push_back(of_load(expr, known->second));
      } else if (std::ranges::all_of(expr.operands, is_free)) {
        facts_.emplace_back();
      } else {
        facts_.push_back(expr.kind == Expr::Kind::Apply ? of_apply(expr) : Fact{Form::Other});
      }
    }
  }

  Fact result() const {
    if (std::ranges::count(facts_, Form::Other, &Fact::form) != 0) {
      return {Form::Other};
    }
    if (std::ranges::count(facts_, Form::Free, &Fact::form) == std::ssize(facts_)) {
      return {};
    }
    return stage_.results.size() == 1 ? facts_[stage_.results[0]] : product_of(stage_.results);
  }

  bool is_weight(int step) const {
    return facts_[step].form == Form::Weight && stage_.body[step].op == Op::Exp;
  }

 private:
  Fact product_of(std::span<const int> steps) const {
    const int side = facts_[steps[0]].is_term() ? 0 : 1;
    const Fact& term = facts_[steps[side]];
    const Fact& factor = facts_[steps[1 - side]];
    if (term.is_term() && factor.form == Form::Free) {
      return scaled(term, {id_, steps[1 - side]});
    }
    return factor.form == Form::Inverse ? over_total(term, factor) : Fact{Form::Other};
  }

  Fact of_load(const Expr& load, Fact fact) const {
    bool is_plain = load.guard.empty() && fact.form != Form::Other;
    AxisSet taken = 0;
    const auto rename = [&](int& axis) {
      const Index& index = load.index[axis];
      axis = std::countr_zero(index.axes());
      is_plain &= axis < stage_.rank() && index == stage_.position(axis) && !has(taken, axis);
      taken |= index.axes();
    };
    std::ranges::for_each(fact.rows, rename);
    if (fact.along != kAbsent) {
      rename(fact.along);
    }
    return is_plain ? fact : Fact{Form::Other};
  }

  Fact of_apply(const Expr& expr) const {
    const Fact& a = facts_[expr.operands.front()];
    const Fact& b = facts_[expr.operands.back()];
    const Fact& bound = a.form == Form::Free ? b : a;
    const double other =
        number(a.form == Form::Free ? expr.operands.front() : expr.operands.back());
    if (expr.op == Op::Sub && a.form == Form::Free && b.form == Form::Peak) {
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
    if (expr.op == Op::Div && b.form == Form::Total) {
      return other == 1 ? as(Form::Inverse, b) : over_total(a, b);
    }
    if (expr.op == Op::Maximum && bound.form == Form::Total && other <= 1) {
      return bound;
    }
    if (expr.op == Op::Equal && ((bound.form == Form::Peak && other == -INFINITY) ||
                                 (bound.form == Form::Total && other == 0))) {
      return as(Form::NoPeak, bound);
    }
    return expr.op == Op::Select ? of_select(expr.operands) : Fact{Form::Other};
  }

  Fact of_select(std::span<const int> operands) const {
    const Fact& condition = facts_[operands[0]];
    const bool keeps_first = facts_[operands[1]].form != Form::Free;
    const Fact& kept = facts_[operands[keeps_first ? 1 : 2]];
    const double fill = number(operands[keeps_first ? 2 : 1]);
    if (condition.form == Form::Free && kept.is_term() && fill == 0) {
      return scaled(kept, {id_, operands[0], Op::Select});
    }
    const bool is_harmless = kept.is_term() ? fill == 0
                                            : std::isfinite(fill) && (kept.form == Form::Peak ||
                                                                      kept.form == Form::Total);
    return condition.form == Form::NoPeak && condition.rows == kept.rows && !keeps_first &&
                   is_harmless
               ? kept
               : Fact{Form::Other};
  }

  /// NaN unless the step is a constant.
  double number(int step) const {
    const Expr& expr = stage_.body[step];
    return expr.kind == Expr::Kind::Constant ? graph::from_bits(expr.bits, expr.dtype).to<double>()
                                             : NAN;
  }

  /// Only the peak of x itself keeps exp(x - peak) from overflowing on the way.
  Fact shifted(int x, const std::vector<int>& rows) const {
    for (int along = 0; along < stage_.rank(); ++along) {
      std::vector<int> axes = rows;
      axes.push_back(along);
      const auto extent_of = [&](int axis) { return stage_.extents[axis]; };
      if (std::ranges::count(rows, along) == 0 &&
          std::ranges::equal(axes, peak_.extents, {}, extent_of) && find_operand(axes) == x) {
        return {Form::Shifted, rows, along};
      }
    }
    return {Form::Other};
  }

  /// The step that computes what the peak reduces, with `axes` for the peak's.
  int find_operand(const std::vector<int>& axes) const {
    const std::vector<Expr>& own = stage_.body.exprs;
    Body matched = stage_.body;
    BodyCopier copier(peak_.body.exprs, matched, [&](Expr& copy) {
      substitute_axes(copy, [&](const Atom& atom) { return stage_.position(axes[atom.variable]); });
      const auto same = std::ranges::find_if(own, std::bind_front(is_same_step, std::cref(copy)));
      return same == own.end() ? kAbsent : static_cast<int>(same - own.begin());
    });
    return copier.copy(peak_.results[0]);
  }

  const int id_;
  const Stage& stage_;
  const Stage& peak_;
  std::vector<Fact> facts_;
};

bool is_peak_of_long_rows(const Pipeline& pipeline, const Stage& stage, const Target& target) {
  const DType dtype = pipeline.values[stage.value].dtype;
  if (!is_peak(pipeline, stage) || !graph::is_constant(stage.extents)) {
    return false;
  }
  return target.gpu
             ? stage.extents.numel() >= kLeastGpuCaches * target.gpu->l2_bytes / size_of(dtype)
             : stage.extents.back() * size_of(dtype) * kRowsInCache > target.l2_bytes;
}

bool sums_along_rows(const Stage& stage, const Fact& terms) {
  const bool adds = stage.kind == Stage::Kind::Contract ||
                    (stage.kind == Stage::Kind::Reduce && stage.combiner == Op::Add);
  return adds && terms.is_term() && stage.reduced == bit(terms.along);
}

/// The stages that write or read values as large as all the peak's rows, and those between them. It
/// is empty if such a value must be in memory anyway.
std::vector<int> stages_around(const Pipeline& pipeline, int peak,
                               const std::vector<std::vector<int>>& readers) {
  const auto is_large = [&](int value) {
    return static_cast<double>(typical(pipeline.values[value].shape.numel())) >=
           pipeline.stages[peak].points();
  };
  std::set<int> found;
  for (std::vector<int> open{peak}; !open.empty();) {
    const int id = open.back();
    open.pop_back();
    if (id == kAbsent || !found.insert(id).second) {
      continue;
    }
    const Stage& stage = pipeline.stages[id];
    const ValueInfo& value = pipeline.values[stage.value];
    if (found.size() > kMostMembers || (is_large(stage.value) && value.output != kAbsent)) {
      return {};
    }
    for (const Expr& load : stage.body.exprs) {
      if (load.kind == Expr::Kind::Load && stage.kind != Stage::Kind::Contract &&
          is_large(load.value)) {
        open.push_back(pipeline.values[load.value].producer);
      }
    }
    for (const int reader : readers[stage.value]) {
      const bool is_between =
          std::ranges::any_of(readers[pipeline.stages[reader].value], [&](int next) {
            return pipeline.stages[next].points() >= pipeline.stages[peak].points();
          });
      if (is_large(stage.value) || (is_between && stage.kind != Stage::Kind::Contract)) {
        open.push_back(reader);
      }
    }
  }
  std::vector<int> stages;
  std::ranges::copy_if(pipeline.order, std::back_inserter(stages),
                       [&](int id) { return found.contains(id); });
  return stages;
}

}  // namespace

bool is_peak(const Pipeline& pipeline, const Stage& stage) {
  return stage.kind == Stage::Kind::Reduce && stage.combiner == Op::Maximum &&
         is_floating(pipeline.values[stage.value].dtype) && std::has_single_bit(stage.reduced) &&
         stage.chunk == 0;
}

Stream follow_peak(const Pipeline& pipeline, int id, std::span<const int> later,
                   bool through_casts) {
  const Stage& peak = pipeline.stages[id];
  Stream stream{.peak = id, .walking = {{id, peak.rank() - 1}}, .of_rows = {peak.value}};
  std::map<int, Fact> of_values{{peak.value, {Form::Peak, graph::first_axes(peak.rank() - 1)}}};
  for (const int each : later) {
    const Stage& stage = pipeline.stages[each];
    const Follower follower(each, stage, peak, of_values);
    Fact fact = follower.result();
    if (!through_casts && std::ranges::count(fact.factors, Op::Cast, &Stream::Factor::op) != 0) {
      fact = {Form::Other};
    }
    const bool is_sum = sums_along_rows(stage, fact);
    if (fact.form == Form::Other ||
        (fact.form != Form::Free && !is_sum && stage.kind != Stage::Kind::Map)) {
      stream.waiting.push_back(each);
      fact = {Form::Other};
    } else if (fact.along != kAbsent) {
      stream.walking.emplace_back(each, fact.along);
      for (int step = 0; step < stage.body.size(); ++step) {
        if (follower.is_weight(step)) {
          stream.weights.emplace_back(each, step);
        }
      }
    }
    if (is_sum) {
      const bool is_total =
          fact.form == Form::Weight && stage.rank() == peak.rank() && stage.chunk == 0;
      stream.sums.push_back({each, fact.rows, fact.total, fact.factors, is_total});
      fact = is_total
                 ? Fact{Form::Total, fact.rows, kAbsent, static_cast<int>(stream.sums.size()) - 1}
                 : Fact{Form::Other};
    }
    if (fact.form != Form::Free) {
      of_values[stage.value] = fact;
    }
    if (fact.form != Form::Free && fact.form != Form::Other && fact.along == kAbsent) {
      stream.of_rows.push_back(stage.value);
    }
  }
  return stream;
}

std::vector<Stream> follow_peaks(const Pipeline& pipeline, std::span<const int> stages) {
  std::vector<Stream> found;
  for (size_t place = 0; place < stages.size(); ++place) {
    if (is_peak(pipeline, pipeline.stages[stages[place]])) {
      found.push_back(follow_peak(pipeline, stages[place], stages.subspan(place + 1), true));
    }
  }
  return found;
}

std::optional<Stream> find_stream(const Pipeline& pipeline, std::span<const int> stages,
                                  const Target& target) {
  const auto peak = std::ranges::find_if(
      stages, [&](int id) { return is_peak_of_long_rows(pipeline, pipeline.stages[id], target); });
  if (peak == stages.end()) {
    return std::nullopt;
  }
  Stream stream = follow_peak(pipeline, *peak, {peak + 1, stages.end()});
  const bool multiplies = !stream.sums.empty() && std::ranges::any_of(stages, [&](int id) {
    return pipeline.stages[id].kind == Stage::Kind::Contract;
  });
  return multiplies ? std::optional(std::move(stream)) : std::nullopt;
}

std::vector<std::vector<int>> stages_of_streams(const Pipeline& pipeline, const Target& target) {
  std::vector<std::vector<int>> groups;
  std::vector<std::vector<int>> readers;
  for (const int id : pipeline.order) {
    if (is_peak_of_long_rows(pipeline, pipeline.stages[id], target)) {
      readers = readers.empty() ? pipeline.readers() : std::move(readers);
      std::vector<int> stages = stages_around(pipeline, id, readers);
      if (const std::optional<Stream> stream = find_stream(pipeline, stages, target);
          stream && stream->waiting.empty()) {
        groups.push_back(std::move(stages));
      }
    }
  }
  return groups;
}

}  // namespace frit::schedule
