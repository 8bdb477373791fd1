#include "schedule/cpu/packed_operand.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <utility>

#include <ranges>
#include "graph/ir/shape.h"
#include "schedule/cpu/constants.h"
#include "schedule/cpu/contraction.h"
#include "schedule/ir/value_ranges.h"
#include "schedule/layout/contraction.h"
#include "schedule/layout/loop_order.h"
#include "schedule/layout/refine.h"

namespace frit::schedule::cpu {
namespace {

using graph::Op;

/// A step is left to the micro-kernel only if its operands are smaller by this factor.
constexpr double kWorthDecoding = 1.25;
/// An integer that serves more terms than this, as a scale does, is too small to take apart.
constexpr double kMostRepeats = 8;
constexpr int kMostSteps = 192;

/// How one step is stored: as it is, or less `low` and in planes.
struct Format {
  DType dtype = DType::Float32;
  /// Of one element, or of one term of a word.
  int width = 0;
  /// Each bit that is set is the width of a plane.
  unsigned planes = 0;
  int64_t low = 0;

  double bytes() const {
    return static_cast<double>(size_of(dtype)) * (planes == 0 ? 1 : 1.0 * planes / width);
  }
};

/// Of each of the terms, if the step loads a word.
Bounds term_bounds(const Pipeline& pipeline, Expr load) {
  load.dtype = pipeline.value(load.value).dtype;
  load.terms = 1;
  return bounds_of(pipeline, Body{{std::move(load)}})[0];
}

Format format_of(const Pipeline& pipeline, const Stage& stage, const Expr& expr, Bounds bounds) {
  const bool is_word = expr.terms != 1;
  bounds = is_word ? term_bounds(pipeline, expr) : bounds;
  if (!is_integer(expr.dtype) || (is_word ? bounds.low < 0 : span_of(bounds) > UINT8_MAX)) {
    return {expr.dtype};
  }
  const int64_t low = is_word ? 0 : std::llround(bounds.low);
  Format format{is_word ? expr.dtype : DType::UInt8, is_word ? 32 / expr.terms : 8, 0, low};
  unsigned bits = std::bit_width(std::max<uint64_t>(std::llround(bounds.high) - low, 1));
  bits = std::popcount(bits) > 2 ? std::bit_ceil(bits) : bits;
  const int sharing = format.width >> std::countr_zero(bits);
  if (std::cmp_less(bits, format.width) &&
      stage.points(stage.reduced() & ~expr.axes) * stage.micro_kernel.terms <= kMostRepeats &&
      stage.length_of(stage.reduced() & expr.axes) % sharing == 0) {
    format.planes = bits;
  }
  return format.planes == 0 && (is_word || size_of(expr.dtype) == 1) ? Format{expr.dtype} : format;
}

class Packer {
 public:
  Packer(Pipeline& pipeline, int id, int next, const Target& target)
      : pipeline_(pipeline),
        next_(next),
        target_(target),
        stage_(pipeline.stage(id)),
        decoding_(stage_.body),
        lanes_(stage_.contract().tile.lanes),
        blocked_(std::bit_width(stage_.columns()) - 1),
        k_(order_of_k(pipeline, stage_)),
        is_fixed_(has_constant_right(pipeline, stage_)) {}

  LoopNest run() && {
    LoopNest nest = stage_;
    for (size_t result = 1; result < (is_fixed_ ? nest.results.size() : 2); ++result) {
      choose_steps(result == 1);
      nest.results[result] = rebuild(nest.results[result]);
    }
    nest.body.exprs.clear();
    nest.gather_body(decoding_.exprs);
    return nest;
  }

 private:
  struct Step {
    Format format;
    /// Of the best choice for it and all that it needs.
    double bytes = 0;
    bool may_pack = false;
    bool is_packed = false;
    int replacement = kAbsent;
  };

  void choose_steps(bool is_operand) {
    const std::vector<Bounds> bounds = bounds_of(pipeline_, stage_.body);
    steps_.clear();
    for (int id = 0; id < stage_.body.size(); ++id) {
      const Expr& expr = stage_.body[id];
      Step step{is_fixed_ ? format_of(pipeline_, stage_, expr, bounds[id]) : Format{expr.dtype}};
      step.may_pack = is_operand ||
                      (expr.kind != Expr::Kind::Sum && (expr.axes & stage_.rows()) == 0 &&
                       (expr.kind != Expr::Kind::Load || is_constant(pipeline_, stage_.alone(id))));
      for (const int operand : expr.operands) {
        step.may_pack &= steps_[operand].may_pack;
        step.bytes += steps_[operand].bytes;
      }
      if (step.may_pack && has(expr.axes, blocked_)) {
        const double own = stage_.points(expr.axes) * step.format.bytes();
        step.is_packed = expr.kind != Expr::Kind::Apply || own <= kWorthDecoding * step.bytes ||
                         graph::info(expr.op).cost > graph::info(Op::Div).cost;
        step.bytes = step.is_packed ? own : step.bytes;
      }
      steps_.push_back(step);
    }
  }

  /// The left operand may share steps with the right, so the old ones stay as they are.
  int rebuild(int id) {
    if (steps_[id].replacement == kAbsent) {
      Expr expr = stage_.body[id];
      for (int& operand : expr.operands) {
        operand = steps_[id].is_packed ? operand : rebuild(operand);
      }
      steps_[id].replacement = steps_[id].is_packed ? decode(id) : decoding_.add(std::move(expr));
    }
    return steps_[id].replacement;
  }

  int decode(int id) {
    const auto& [dtype, width, planes, low] = steps_[id].format;
    if (planes == 0 && width == 0) {
      return pack(id, 0, 0);
    }
    Body& body = decoding_;
    int code = planes == 0 ? body.cast(pack(id, 0, 0), DType::Int32) : kAbsent;
    for (int done = 0, bits = 0; std::cmp_less(done, planes); done += bits) {
      bits = static_cast<int>(std::bit_floor(planes - done));
      const int shared = body.cast(pack(id, done, bits), DType::Int32);
      int part =
          body.apply(Op::ShiftRight,
                     {shared, position(body, flat_k(id) % (width / bits) * bits, DType::Int32)});
      part = body.apply(Op::And, {part, mask(body, id, bits, DType::Int32)});
      code = done == 0 ? part
                       : body.apply(Op::Or,
                                    {code, body.apply(Op::ShiftLeft,
                                                      {part, body.constant(done, DType::Int32)})});
    }
    const DType wanted = stage_.body[id].dtype;
    const DType wide = wanted == DType::Int64 ? wanted : DType::Int32;
    return body.cast(
        low == 0 ? code : body.apply(Op::Add, {body.cast(code, wide), body.constant(low, wide)}),
        wanted);
  }

  static int position(Body& body, const Index& index, DType dtype) {
    return body.cast(body.add({.kind = Expr::Kind::Position, .index = {index}}), dtype);
  }

  /// So many low bits of each term.
  int mask(Body& body, int id, int bits, DType dtype) const {
    int64_t all = 0;
    for (int first = 0; first < 8 * size_of(steps_[id].format.dtype);
         first += steps_[id].format.width) {
      all |= ((int64_t{1} << bits) - 1) << first;
    }
    return body.constant(all, dtype);
  }

  /// The position along the K axes that a step varies with.
  Index flat_k(int id) const {
    Index flat;
    for (const int axis : k_) {
      flat = has(stage_.body[id].axes, axis) ? flat * stage_.extents[axis] + stage_.position(axis)
                                             : flat;
    }
    return flat;
  }

  /// Adds a stage that packs a step, or so many of its bits from `first`, and returns a load of it.
  int pack(int id, int first, int bits) {
    const Format& format = steps_[id].format;
    const AxisSet axes = stage_.body[id].axes;
    LoopNest packing;
    Expr load{.kind = Expr::Kind::Load, .dtype = format.dtype};
    const auto add_axis = [&](const Dim& extent, Index read_at) {
      if (extent == 1) {
        return Index();
      }
      packing.extents.push_back(extent);
      load.index.push_back(std::move(read_at));
      return packing.position(packing.rank() - 1);
    };
    std::vector<Index> renamed(stage_.rank());
    std::vector<int> order = contract_order(stage_);
    std::ranges::copy(k_, order.end() - std::ssize(k_));
    for (const int axis : order) {
      const int64_t block = axis == blocked_ ? lanes_ : 1;
      if (has(axes, axis) && (bits == 0 || !has(stage_.reduced(), axis))) {
        renamed[axis] =
            add_axis(ceil_divide(stage_.extents[axis], block), stage_.position(axis) / block) *
            block;
      }
    }
    const int sharing = bits == 0 ? 1 : format.width / bits;
    const Index byte = bits == 0 ? Index()
                                 : add_axis(stage_.length_of(stage_.reduced() & axes) / sharing,
                                            flat_k(id) / sharing);
    renamed[blocked_] = renamed[blocked_] + add_axis(lanes_, stage_.position(blocked_) % lanes_);
    const Shape shape = packing.extents;
    if (bits != 0) {
      packing.kind = Reduce{bit(packing.rank())};
      packing.extents.push_back(sharing);
      Index flat = byte * sharing + packing.position(shape.rank());
      for (const int axis : std::views::reverse(k_)) {
        if (has(axes, axis)) {
          renamed[axis] = flat % stage_.extents[axis];
          flat = flat / stage_.extents[axis];
        }
      }
    }
    Body& body = packing.body;
    BodyCopier copier(stage_.body.exprs, body, [&](Expr& copy) {
      substitute_axes(copy, [&](const Atom& atom) { return renamed[atom.variable]; });
      if (copy.kind == Expr::Kind::Load && has(copy.axes, blocked_) &&
          !has_whole_vectors(stage_, lanes_)) {
        copy.guard.push_back(Index(stage_.extents[blocked_] - 1) - renamed[blocked_]);
      }
      return kAbsent;
    });
    int code = copier.copy(id);
    if (first != 0 && body[code].terms != 1) {  // each plane decodes for itself, and so in a tile
      const int map = pipeline_.producer(body[code].value);
      body.exprs[code].value = pipeline_.add_value(pipeline_.value(body[code].value));
      pipeline_.insert_before(next_, pipeline_.stage(map), body[code].value);
    }
    code = format.low == 0
               ? code
               : body.apply(Op::Sub, {code, body.constant(format.low, body[code].dtype)});
    code = body.cast(code, format.dtype);
    if (bits != 0) {
      code = body.apply(Op::ShiftRight, {code, body.constant(first, format.dtype)});
      code = body.apply(Op::And, {code, mask(body, id, bits, format.dtype)});
      code =
          body.apply(Op::ShiftLeft,
                     {code, position(body, packing.position(shape.rank()) * bits, format.dtype)});
    }
    packing.results = {code};
    load.value =
        pipeline_.add_value({.role = ValueInfo::Packed(),
                             .dtype = format.dtype,
                             .shape = shape,
                             .layout = Layout::dense(shape, graph::first_axes(shape.rank())),
                             .instruction = pipeline_.value(stage_.value).instruction});
    schedule::choose_loops(pipeline_,
                           pipeline_.insert_before(next_, std::move(packing), load.value), target_);
    return decoding_.add(std::move(load));
  }

  Pipeline& pipeline_;
  const int next_;
  const Target& target_;
  const Stage stage_;
  Body decoding_;
  const int lanes_;
  const int blocked_;
  const std::vector<int> k_;
  const bool is_fixed_;
  std::vector<Step> steps_;
};

/// A constant that a Map has widened for the contraction is better packed from what that reads.
void inline_constants(Pipeline& pipeline, int id) {
  for (int step = 0; step < pipeline.stage(id).body.size(); ++step) {
    const Stage& stage = pipeline.stage(id);
    const Expr& load = stage.body[step];
    const int map = load.kind == Expr::Kind::Load ? pipeline.producer(load.value) : kAbsent;
    if (map != kAbsent && pipeline.value(load.value).is_constant && pipeline.stage(map).is<Map>() &&
        load.guard.empty() && stage.body.size() + pipeline.stage(map).body.size() <= kMostSteps &&
        has(load.axes, std::bit_width(stage.columns()) - 1) &&
        !stage.operand(0).loads(load.value) &&
        std::ranges::none_of(stage.body.exprs, [&](const Expr& each) {
          return each.loads(load.value) && each.terms != 1;
        })) {
      pipeline.inline_value(id, load.value);
      step = -1;
    }
  }
}

}  // namespace

bool is_narrow_constant(const Pipeline& pipeline, const LoopNest& product, int side) {
  const LoopNest operand = product.alone(product.results[side]);
  const DType dtype = operand.body[operand.results[0]].dtype;
  return is_constant(pipeline, operand) &&
         std::ranges::any_of(operand.body.exprs, [&](const Expr& expr) {
           return expr.kind == Expr::Kind::Load && is_integer(expr.dtype) &&
                  (expr.terms == 1 ? is_floating(dtype) || size_of(expr.dtype) < size_of(dtype)
                                   : pipeline.value(expr.value).input() == kAbsent);
         });
}

void pack_operand(Pipeline& pipeline, int id, int next, const Target& target) {
  const bool is_fixed = has_constant_right(pipeline, pipeline.stage(id));
  if (is_fixed) {
    inline_constants(pipeline, id);
  }
  LoopNest nest = Packer(pipeline, id, next, target).run();
  static_cast<LoopNest&>(pipeline.edit_stage(id)) = std::move(nest);
  if (is_fixed) {
    refine_reduced_axes(pipeline, id);
  }
  schedule::choose_loops(pipeline, id, target);
}

}  // namespace frit::schedule::cpu
