#include "schedule/cpu/words.h"

#include <algorithm>
#include <bit>
#include <optional>
#include <utility>

#include "graph/ir/shape.h"
#include "schedule/cpu/constants.h"
#include "schedule/ir/value_ranges.h"

namespace frit::schedule::cpu {
namespace {

using graph::Op;

/// A shorter K does not repay the copies and the sums.
constexpr double kShortestK = 16;
constexpr DType kWord = DType::Int32;

/// An operand as `base + offset`, where the offset does not vary along K.
struct Operand {
  int base = kAbsent;
  int offset = kAbsent;
  Bounds bounds;
  bool is_constant = false;
  double points = 0;
};

Operand take_apart(const Pipeline& pipeline, Stage& stage, int side) {
  Body& body = stage.body;
  const std::vector<Bounds> bounds = bounds_of(pipeline, body);
  Operand operand{stage.results[side], body.constant(0, kWord)};
  while (true) {
    const Expr expr = body[operand.base];
    const bool may_wrap = span_of(bounds[operand.base]) == span_of(bounds_of(expr.dtype));
    const bool only_casts = expr.applies(Op::Cast) &&
                            bounds[expr.operands[0]].low == bounds[operand.base].low &&
                            bounds[expr.operands[0]].high == bounds[operand.base].high;
    if (expr.kind != Expr::Kind::Apply ||
        (may_wrap && !only_casts && size_of(expr.dtype) < size_of(kWord))) {
      break;
    }
    const auto is_offset = [&](int n) {
      return (body[expr.operands[n]].axes & stage.reduced()) == 0;
    };
    if (expr.op == Op::Cast && is_integer(body[expr.operands[0]].dtype)) {
      operand.base = expr.operands[0];
    } else if ((expr.op == Op::Sub && is_offset(1)) ||
               (expr.op == Op::Add && (is_offset(0) || is_offset(1)))) {
      const int moved = is_offset(1) ? 1 : 0;
      operand.base = expr.operands[1 - moved];
      operand.offset =
          body.apply(expr.op, {operand.offset, body.cast(expr.operands[moved], kWord)});
    } else {
      break;
    }
  }
  const LoopNest alone = stage.alone(operand.base);
  return {operand.base, operand.offset, bounds[operand.base], is_constant(pipeline, alone),
          alone.points()};
}

struct Choice {
  MicroKernel kernel;
  int first = 0;
  /// What each operand's base loses.
  std::array<double, 2> shifts = {};
  double cost = 0;
};

std::optional<Choice> fit(const MicroKernel& kernel, int first, std::span<const Operand> operands,
                          bool is_block) {
  Choice choice{kernel, first};
  for (const int side : {0, 1}) {
    const auto& [base, offset, bounds, is_constant, points] = operands[side];
    Bounds room = bounds_of(kernel.operands[side ^ first]);
    const double width = span_of(room);
    room.high =
        std::min(room.high, side == first ? static_cast<double>(kernel.highest_first) : room.high);
    if (span_of(bounds) > span_of(room)) {
      return std::nullopt;
    }
    // A constant that leaves bits unused is packed without them, which needs it to start at zero.
    double& shift = choice.shifts[side];
    shift = is_constant && 2 * span_of(bounds) < width
                ? bounds.low
                : std::clamp(0.0, bounds.high - room.high, bounds.low - room.low);
    const Operand& other = operands[1 - side];
    // The sums of a constant are free, unless there is one to read for each short block.
    const double sums = other.is_constant && !is_block ? 0 : other.points;
    choice.cost +=
        shift == 0 || (is_constant && is_block) ? 0 : (is_constant ? 0 : points / 2) + sums;
  }
  return choice;
}

std::optional<Choice> choose(const Target& target, std::span<const Operand> operands,
                             bool is_block) {
  for (const MicroKernel& kernel : target.micro_kernels) {
    if (kernel.accumulator != kWord) {
      continue;
    }
    const std::optional<Choice> a = fit(kernel, 0, operands, is_block);
    const std::optional<Choice> b = fit(kernel, 1, operands, is_block);
    if (a || b) {
      return a && (!b || a->cost <= b->cost) ? a : b;
    }
  }
  return std::nullopt;
}

/// The layout in which a load takes neighbours along an axis as a word, if its value has or can get
/// one.
std::optional<Layout> layout_for_words(const Pipeline& pipeline, const Expr& load, int axis,
                                       int terms) {
  const auto varies = [&](const Index& index) {
    return (index.axes() & (bit(axis) | kAnyLoaded)) != 0;
  };
  if (load.kind != Expr::Kind::Load || std::ranges::any_of(load.guard, varies) ||
      std::ranges::count_if(load.index, varies) != 1) {
    return std::nullopt;
  }
  const ValueInfo& value = pipeline.value(load.value);
  const auto inner =
      static_cast<int>(std::ranges::find_if(load.index, varies) - load.index.begin());
  std::vector<int> order = graph::first_axes(value.shape.rank());
  std::ranges::stable_partition(order, [&](int each) { return each != inner; });
  const Layout layout = value.layout.value_or(Layout::dense(value.shape, order));
  const auto is_aligned = [&](const Index& index) {
    const Index first = index.substitute([&](const Atom& atom) {
      return atom.variable == axis ? std::optional(Index()) : std::nullopt;
    });
    return index.stride(axis) == Dim(1) && (index.axes() & kAnyLoaded) == 0 &&
           first % terms == Index();
  };
  // So it is in a tile too.
  const int producer = pipeline.producer(load.value);
  const bool suits_tiles =
      value.input() != kAbsent ||
      (pipeline.stage(producer).is<Map>() && layout.order().back() == inner &&
       is_aligned(load.index[inner]) && graph::known_divisor(value.shape[inner]) % terms == 0);
  return suits_tiles && is_aligned(layout.address(load.index)) ? std::optional(layout)
                                                               : std::nullopt;
}

class Rewriter {
 public:
  Rewriter(Pipeline& pipeline, int id, const Choice& choice)
      : pipeline_(pipeline), id_(id), choice_(choice), terms_(choice.kernel.terms) {}

  void run(std::span<const Operand> operands) {
    if (!choose_axis(operands)) {
      return;
    }
    const Dim k = stage().length_of(stage().reduced());
    for (const int side : {0, 1}) {
      Body& body = stage().body;
      const int shift = body.constant(choice_.shifts[side], kWord);
      offsets_[side] = stage().part(body.apply(Op::Add, {operands[side].offset, shift}), 0);
      stage().results[side] = operands[side].base;
    }
    stage().tidy_body();
    const Dim extent = stage().extents[axis_];
    const Dim words = ceil_divide(extent, terms_);
    if (graph::known_divisor(extent) % terms_ != 0) {
      pad(extent, words * terms_);
    }
    const std::array flips{store_narrow(0), store_narrow(1)};
    stage().extents[axis_] = words;
    Body body;
    for (const int side : {0, 1}) {
      Expr load = stage().body[stage().results[side]];
      substitute_axes(load, [&](const Atom& atom) {
        return atom.variable == axis_ ? std::optional(stage().position(axis_) * terms_)
                                      : std::nullopt;
      });
      load.dtype = kWord;
      load.terms = terms_;
      int& result = stage().results[side] = body.add(std::move(load));
      result = flips[side] ? body.apply(Op::Xor, {result, repeated(body, 0x80)}) : result;
    }
    stage().body = std::move(body);
    stage().micro_kernel = choice_.kernel;
    stage().first_operand = choice_.first;
    is_floating(choice_.kernel.accumulator) ? add_tests() : add_offsets(k);
  }

 private:
  Stage& stage() { return pipeline_.edit_stage(id_); }
  DType dtype_of(int side) const { return choice_.kernel.operands[side ^ choice_.first]; }
  int repeated(Body& body, int64_t term) const {
    return body.constant(term * (terms_ == 4 ? 0x01010101 : 0x00010001), kWord);
  }

  /// Words run along K where the larger operand has them already, or else along the longest axis.
  bool choose_axis(std::span<const Operand> operands) {
    const Stage& product = stage();
    const Expr& larger =
        product.body[operands[operands[0].points > operands[1].points ? 0 : 1].base];
    const AxisSet shared =
        product.body[operands[0].base].axes & product.body[operands[1].base].axes;
    double best = 0;
    for (int axis = 0; axis < product.rank(); ++axis) {
      const double length = product.points(bit(axis));
      const bool is_whole = graph::known_divisor(product.extents[axis]) % terms_ == 0;
      const bool is_ready = is_whole && layout_for_words(pipeline_, larger, axis, terms_);
      const double merit = (is_ready ? 4 : is_whole ? 2 : 0) + 1 - 1 / length;
      if (has(shared & product.reduced(), axis) && product.extents[axis] != terms_ &&
          (is_whole || length >= kShortestK) && merit >= best) {
        best = merit;
        axis_ = axis;
      }
    }
    return axis_ != kAbsent;
  }

  int narrowed(Body& body, int step, int side) const {
    if (choice_.shifts[side] != 0) {
      step = body.apply(Op::Sub, {step, body.constant(static_cast<int64_t>(choice_.shifts[side]),
                                                      body[step].dtype)});
    }
    return body.cast(step, dtype_of(side));
  }

  /// Lengthens the axis with terms that are zero once they are narrow.
  void pad(const Dim& extent, const Dim& padded) {
    Stage& product = stage();
    product.extents[axis_] = padded;
    const Index is_inside = Index(extent - 1) - product.position(axis_);
    product.gather_body(std::exchange(product.body.exprs, {}), [&](Expr& copy) {
      substitute_axes(copy, [&](const Atom& atom) { return product.position(atom.variable); });
      if (copy.kind == Expr::Kind::Load && has(copy.axes, axis_)) {
        copy.guard.push_back(is_inside);
      }
      return kAbsent;
    });
    Body& body = product.body;
    const int holds =
        body.add({.kind = Expr::Kind::Holds, .dtype = DType::Bool, .guard = {is_inside}});
    for (const int side : {0, 1}) {
      int& result = product.results[side];
      result = widened(body, result, side);
      result = body.apply(Op::Select, {holds, result,
                                       body.constant(static_cast<int64_t>(choice_.shifts[side]),
                                                     body[result].dtype)});
    }
  }

  /// Makes an operand a load that has its terms side by side. Returns whether their highest bits
  /// are still to be flipped, which moves a byte by 128.
  bool store_narrow(int side) {
    const auto shift = static_cast<int64_t>(choice_.shifts[side]);
    const Expr load = stage().body[stage().results[side]];
    if (const std::optional<Layout> layout = layout_for_words(pipeline_, load, axis_, terms_)) {
      const bool is_narrow = size_of(load.dtype) == size_of(dtype_of(side));
      const bool is_ours = pipeline_.value(load.value).input() == kAbsent &&
                           pipeline_.is_temporary(load.value) && load.guard.empty() &&
                           pipeline_.readers()[load.value].size() == 1 &&
                           !stage().alone(stage().results[1 - side]).loads(load.value) &&
                           !offsets_[0].loads(load.value) && !offsets_[1].loads(load.value);
      if (is_ours || (is_narrow && (shift == 0 || (terms_ == 4 && std::abs(shift) == 128)))) {
        pipeline_.edit_value(load.value).layout = layout;
        if (is_ours) {
          Stage& map = pipeline_.edit_stage(pipeline_.producer(load.value));
          map.results = {narrowed(map.body, widened(map.body, map.results[0], side), side)};
          pipeline_.edit_value(load.value).dtype = dtype_of(side);
        }
        return !is_ours && shift != 0;
      }
    }
    Body& body = stage().body;
    const int step = stage().results[side] =
        body.add(body[narrowed(body, widened(body, stage().results[side], side), side)]);
    std::vector<int> order = graph::first_axes(stage().rank());
    std::ranges::stable_partition(order, [&](int axis) { return axis != axis_; });
    const bool is_fixed = is_constant(pipeline_, stage().alone(step));
    const int copy = pipeline_.extract_copy(id_, step, order);
    pipeline_.edit_value(pipeline_.stage(copy).value).is_constant = is_fixed;
    return false;
  }

  /// A byte that becomes 16 bits must do so before it is shifted.
  int widened(Body& body, int step, int side) const {
    return size_of(body[step].dtype) < size_of(dtype_of(side)) ? body.cast(step, dtype_of(side))
                                                               : step;
  }

  /// A load of the sum of one operand's terms.
  int sum_of(int side, Body& body) {
    const AxisSet axes = stage().body[stage().results[side]].axes;
    const AxisSet k = stage().reduced();
    LoopNest sum = stage().alone(stage().results[side]);
    const int kept = std::popcount(axes & ~k);
    sum.kind = Reduce{sum.all_axes() & ~(bit(kept) - 1)};
    sum.results.push_back(repeated(sum.body, 1));
    sum.micro_kernel = choice_.kernel;
    sum.first_operand = choice_.first ^ side;
    Expr load{.kind = Expr::Kind::Load, .dtype = kWord};
    // Products of one operand share its sums.
    const auto earlier = std::span(pipeline_.order()).first(pipeline_.positions()[id_]);
    const auto known = std::ranges::find_if(earlier, [&](int id) {
      const Stage& other = pipeline_.stage(id);
      return other.micro_kernel.instruction == sum.micro_kernel.instruction &&
             other.first_operand == sum.first_operand && other.reduced() == sum.reduced() &&
             other.results == sum.results && is_same_map(other, sum);
    });
    if (known != earlier.end()) {
      load.value = pipeline_.stage(*known).value;
    } else {
      load.value = pipeline_.add_value({.dtype = kWord,
                                        .shape = {sum.extents.begin(), sum.extents.begin() + kept},
                                        .instruction = pipeline_.result_of(id_).instruction,
                                        .is_constant = is_constant(pipeline_, sum)});
      pipeline_.insert_before(id_, std::move(sum), load.value);
    }
    load.index = stage().positions(axes & ~k);
    return times(body, body.add(std::move(load)), stage().length_of(k & ~axes));
  }

  static int times(Body& body, int step, const Dim& factor) {
    return factor == 1
               ? step
               : body.apply(Op::Mul, {step, body.cast(body.add({.kind = Expr::Kind::Position,
                                                                .index = {Index(factor)}}),
                                                      kWord)});
  }

  /// The instruction takes subnormal numbers for zero, and gives zero for them. None can arise from
  /// operands that are zero or at least 2^-55, and the kernel is careful if it finds another.
  void add_tests() {
    constexpr int64_t kLeastBits = (127 - 55) << 7;
    std::array sides{0, 1};
    std::ranges::stable_partition(
        sides, [&](int side) { return is_constant(pipeline_, stage().operand(side)); });
    int failed = kAbsent;
    for (const int side : sides) {
      LoopNest test = stage().alone(stage().results[side]);
      Body& body = test.body;
      const int word = test.results[0];
      test.results = {body.constant(false, DType::Bool)};
      for (const int shift : {0, 16}) {
        const int size = body.apply(Op::And, {word, body.constant(0x7fff << shift, kWord)});
        const int is_tiny = body.apply(
            Op::And, {body.apply(Op::NotEqual, {size, body.constant(0, kWord)}),
                      body.apply(Op::Less, {size, body.constant(kLeastBits << shift, kWord)})});
        test.results = {body.apply(Op::Or, {test.results[0], is_tiny})};
      }
      failed = pipeline_
                   .stage(insert_any(pipeline_, id_, std::move(test),
                                     pipeline_.result_of(id_).instruction, failed))
                   .value;
    }
    pipeline_.edit_value(failed).pinned = true;
    stage().careful_if = failed;
  }

  /// (a + x) * (b + y) = a * b + x * b + y * a + x * y
  void add_offsets(const Dim& k) {
    const ValueInfo result = pipeline_.result_of(id_);
    LoopNest map = copy_of(kAbsent, kWord, result.shape);
    Body& body = map.body;
    std::vector<int> steps;
    const auto add = [&](int term) { map.results = {body.apply(Op::Add, {map.results[0], term})}; };
    for (const int side : {0, 1}) {
      const LoopNest& offset = offsets_[side];
      const Bounds bounds = bounds_of(pipeline_, offset.body)[offset.results[0]];
      if (bounds.low != 0 || bounds.high != 0) {
        steps.push_back(span_of(bounds) == 0
                            ? body.constant(bounds.low, kWord)
                            : BodyCopier(offset.body.exprs, body).copy(offset.results[0]));
        add(body.apply(Op::Mul, {steps.back(), sum_of(1 - side, body)}));
      }
    }
    if (steps.empty()) {
      return;
    }
    if (steps.size() == 2) {
      add(times(body, body.apply(Op::Mul, steps), k));
    }
    const int value = stage().value;
    pipeline_.redirect(
        id_, body.exprs[0].value = pipeline_.add_value(
                 {.dtype = kWord, .shape = result.shape, .instruction = result.instruction}));
    const int added = pipeline_.insert_after(id_, std::move(map), value);
    if (const std::vector<int> readers = pipeline_.readers()[value];
        readers.size() == 1 && pipeline_.is_temporary(value) && can_wait(pipeline_, added) &&
        pipeline_.stage(readers[0]).points() <= points_along(result.shape, ~AxisSet{0})) {
      pipeline_.inline_value(readers[0], value);
    }
  }

  Pipeline& pipeline_;
  const int id_;
  const Choice choice_;
  const int terms_;
  int axis_ = kAbsent;
  /// What each operand has lost, as a Map over the same axes.
  std::array<LoopNest, 2> offsets_;
};

/// The step itself or the one that it widens, if its values are all bfloat16 numbers. Else kAbsent.
int as_bfloat16(const Pipeline& pipeline, const Body& body, int step) {
  const Expr& expr = body[step];
  const auto is_exact = [&](const Body& of, int each) {
    return as_bfloat16(pipeline, of, each) != kAbsent;
  };
  if (expr.applies(Op::Cast) && body[expr.operands[0]].dtype == DType::BFloat16) {
    return expr.operands[0];
  }
  const int map = expr.kind == Expr::Kind::Load && pipeline.is_temporary(expr.value)
                      ? pipeline.producer(expr.value)
                      : kAbsent;
  return (expr.kind == Expr::Kind::Constant && expr.bits == 0) ||
                 (expr.applies(Op::Select) && is_exact(body, expr.operands[1]) &&
                  is_exact(body, expr.operands[2])) ||
                 (map != kAbsent && pipeline.stage(map).is<Map>() &&
                  is_exact(pipeline.stage(map).body, pipeline.stage(map).results[0]))
             ? step
             : kAbsent;
}

/// The operands must be tested before the product runs. That takes a pass over each, which many
/// rows hide, and would make attention store its scores.
void multiply_bfloat16(Pipeline& pipeline, int id, const Target& target) {
  constexpr double kLeastReuse = 24;
  Stage& stage = pipeline.edit_stage(id);
  const auto kernel =
      std::ranges::find(target.micro_kernels, DType::Float32, &MicroKernel::accumulator);
  if (kernel == target.micro_kernels.end() || !stage.is<Contract>() || stage.batch() != 0) {
    return;
  }
  std::array<Operand, 2> operands;
  for (const int side : {0, 1}) {
    const int base = as_bfloat16(pipeline, stage.body, stage.results[side]);
    const LoopNest alone = stage.alone(stage.results[side]);
    if (base == kAbsent ||
        (!is_constant(pipeline, alone) && stage.points() < kLeastReuse * alone.points())) {
      return;
    }
    operands[side] = {
        .base = base, .offset = stage.body.constant(0, kWord), .points = alone.points()};
  }
  Rewriter(pipeline, id, {*kernel}).run(operands);
}

}  // namespace

bool can_wait(const Pipeline& pipeline, int id) {
  return std::ranges::none_of(pipeline.values(), [&](const ValueInfo& value) {
    return value.replaces != kAbsent && pipeline.stage(id).loads(value.replaces);
  });
}

void multiply_words(Pipeline& pipeline, int id, const Target& target) {
  Stage& stage = pipeline.edit_stage(id);
  if (stage.points(stage.reduced()) < kShortestK ||
      std::ranges::count(stage.body.exprs, Expr::Kind::Check, &Expr::kind) != 0) {
    return;
  }
  if (const DType dtype = pipeline.value(stage.value).dtype; dtype == DType::Float32) {
    multiply_bfloat16(pipeline, id, target);
  } else if (dtype == kWord) {
    const std::array operands{take_apart(pipeline, stage, 0), take_apart(pipeline, stage, 1)};
    const bool is_block = provably_at_most(stage.length_of(stage.reduced()), kLongestBlock);
    if (const std::optional<Choice> choice = choose(target, operands, is_block)) {
      Rewriter(pipeline, id, *choice).run(operands);
    }
  }
  pipeline.edit_stage(id).tidy_body();
}

}  // namespace frit::schedule::cpu
