#include "codegen/kernel/point.h"

#include <algorithm>
#include <array>
#include <bit>

#include "codegen/emitter.h"
#include "codegen/math/elementwise.h"
#include "graph/ir/fail.h"

namespace frit::codegen {
namespace {

using schedule::Atom;

/// Numbers up to this can be added to each other, and to a lane's share of a stride, in an int32.
constexpr int64_t kNarrow = int64_t{1} << 29;

/// Rounds down, for a `dividend` within `range`.
Value floor_divide(Value dividend, const schedule::Range& range, const Dim& divisor) {
  if (divisor.is_constant() && std::has_single_bit<uint64_t>(divisor.value())) {
    return dividend >> std::countr_zero<uint64_t>(divisor.value());
  }
  const Dim lift = schedule::ceil_divide(max(-range.low, 0), divisor);
  const Value lifted = dividend + lift * divisor;
  // Vectors have a fast division by a constant only for 32 bits.
  const bool narrow = lifted.lanes() > 1 && graph::upper_bound(divisor) < kNarrow &&
                      graph::upper_bound(range.high + lift * divisor) < kNarrow;
  return convert(convert(lifted, narrow ? DType::Int32 : DType::Int64) / divisor, DType::Int64) -
         lift;
}

/// Whether a condition is the same in all the lanes of each vector that starts at a multiple of its
/// length.
bool is_uniform_in_vectors(const Index& condition, int64_t stride, const LoopNest& nest) {
  if (std::abs(stride) != 1) {
    return false;
  }
  const Index rest = condition - nest.position(nest.loops.vector_axis) * stride;
  return (stride == 1 ? rest : rest + 1) % nest.loops.lanes == Index();
}

/// A sum or a difference of positions and small numbers.
std::optional<Index> index_of(const schedule::Body& body, int step, int depth = 2) {
  const Expr& expr = body[step];
  if (expr.kind == Expr::Kind::Position) {
    // One with no axis is a symbol's value, which may be near enough to overflow.
    return expr.index[0].is_constant() ? std::nullopt : std::optional(expr.index[0]);
  }
  if (expr.dtype != DType::Int64) {
    return std::nullopt;
  }
  if (const auto number = static_cast<int64_t>(expr.bits); expr.kind == Expr::Kind::Constant) {
    return std::abs(number / 2) < kNarrow ? std::optional(Index(number)) : std::nullopt;
  }
  if (depth == 0 || expr.kind != Expr::Kind::Apply ||
      (expr.op != graph::Op::Add && expr.op != graph::Op::Sub)) {
    return std::nullopt;
  }
  const std::optional<Index> a = index_of(body, expr.operands[0], depth - 1);
  const std::optional<Index> b = index_of(body, expr.operands[1], depth - 1);
  return a && b ? std::optional(expr.op == graph::Op::Add ? *a + *b : *a - *b) : std::nullopt;
}

/// A comparison of positions, as a guard, which compares 32-bit lanes.
std::optional<std::vector<Index>> as_guard(const schedule::Body& body, const Expr& expr) {
  using enum graph::Op;
  if (expr.op != Less && expr.op != LessEqual && expr.op != Equal) {
    return std::nullopt;
  }
  const std::optional<Index> a = index_of(body, expr.operands[0]);
  const std::optional<Index> b = index_of(body, expr.operands[1]);
  if (!a || !b) {
    return std::nullopt;
  }
  return expr.op == Equal ? std::vector{*b - *a, *a - *b}
                          : std::vector{*b - *a - (expr.op == Less ? 1 : 0)};
}

}  // namespace

std::optional<int64_t> Point::stride_of(const Index& index) const {
  return lanes() == 1 ? 0 : nest_->body.stride_of(index, nest_->loops.vector_axis);
}

bool Point::is_linear(const Index& index) const {
  return (index.axes() & schedule::kAnyLoaded) == 0 && stride_of(index);
}

Value Point::value_of(const Atom& atom, bool all_lanes) const {
  if (atom.kind == Atom::Kind::Variable) {
    if (atom.variable >= schedule::kFirstLoaded) {
      return steps_[atom.variable - schedule::kFirstLoaded];
    }
    const bool varies = all_lanes && lanes() > 1 && atom.variable == nest_->loops.vector_axis;
    return varies ? at_[atom.variable] + builder_->lane_numbers(DType::Int64, lanes())
                  : at_[atom.variable];
  }
  const Value left = value_of(atom.left, all_lanes);
  if (atom.kind == Atom::Kind::Min || atom.kind == Atom::Kind::Max) {
    return apply(atom.kind == Atom::Kind::Min ? Code::Min : Code::Max, left,
                 value_of(atom.right, all_lanes));
  }
  const Dim& divisor = atom.right.constant();
  const Value quotient = floor_divide(left, atom.left.range(), divisor);
  return atom.kind == Atom::Kind::Divide ? quotient : left - quotient * divisor;
}

// Terms are added from the outermost loop inward, so that each loop adds only its own.
Value Point::value_of(const Index& index, bool all_lanes) const {
  std::vector<Value> terms;
  for (const auto& [atom, coefficient] : index.terms()) {
    terms.push_back(value_of(*atom, all_lanes) * coefficient);
  }
  std::ranges::stable_sort(
      terms, {}, [&](Value term) { return std::pair(term.lanes(), builder_->depth_of(term)); });
  Value sum = builder_->index(index.constant());
  for (const Value term : terms) {
    sum = sum + term;
  }
  return sum;
}

Value Point::holds(const std::vector<Index>& guard) const {
  std::vector<Value> parts;
  for (const Index& condition : guard) {
    if (assumed_ != nullptr && assumed_->contains(opposite_of(condition))) {
      return builder_->constant(false, DType::Bool);
    }
    if (assumed_ != nullptr && assumed_->contains(condition)) {
      continue;
    }
    const int64_t stride = stride_of(condition).value_or(kNarrow);
    if (emitter_of(builder_->target()).vector_alignment > 1 &&
        is_uniform_in_vectors(condition, stride, *nest_)) {
      parts.push_back(value_of(condition, false) >= 0);
    } else if (stride != 0 && std::abs(stride) < kNarrow / lanes()) {
      const Value least = min(max(-value_of(condition, false), -kNarrow), kNarrow);
      parts.push_back(builder_->lane_numbers(DType::Int32, lanes()) * stride >=
                      convert(least, DType::Int32));
    } else {
      parts.push_back(value_of(condition, true) >= 0);
    }
  }
  // In one order, so that equal guards share a mask, and each loop adds only its own conditions.
  std::ranges::sort(parts, {},
                    [&](Value part) { return std::pair(builder_->depth_of(part), part.id); });
  Value all = builder_->constant(true, DType::Bool);
  for (const Value part : parts) {
    all = all & part;
  }
  return all;
}

Value Point::in_use() const {
  return count_ ? builder_->lane_numbers(DType::Int32, lanes()) < convert(count_, DType::Int32)
                : builder_->constant(true, DType::Bool);
}

Value Point::first_offset(const Location& location) const {
  return location.offset + value_of(location.address, false);
}

Point::Access Point::access(const Location& location, Value mask) const {
  if (location.is_packed) {
    return {first_offset(location), {.mask = mask}, lanes()};
  }
  const std::optional<int64_t> stride = stride_of(location.address);
  if (stride == 0) {
    const bool per_lane = mask && mask.lanes() > 1;
    return {first_offset(location),
            {.mask = per_lane ? builder_->any_lane(mask & in_use()) : mask}};
  }
  if (stride) {
    return {first_offset(location), {count_, mask, *stride, location.is_non_temporal}, lanes()};
  }
  const Value offsets = location.offset + value_of(location.address, true);
  return {builder_->broadcast(offsets, lanes()), {count_, mask}, lanes()};
}

Value Point::load(const Location& location, DType dtype) const {
  const auto [offset, active, width] = access(location, {});
  return builder_->load(location.buffer, {storage_type(dtype), width}, offset, active);
}

void Point::remember(const Location& location, Value value) const {
  if (!std::ranges::all_of(at_, [&](Value each) { return builder_->is_open(each.id); })) {
    return;
  }
  const auto [offset, active, width] = access(location, {});
  builder_->remember(location.buffer, offset, builder_->broadcast(value, width), active);
}

void Point::store(const Location& location, Value value, Value mask) const {
  const auto [offset, active, width] = access(location, mask);
  builder_->store(location.buffer, offset, builder_->broadcast(value, width), active);
}

Value Point::added_to(Value total, DType dtype) const {
  const Value term = steps_[nest_->results[0]];
  return nest_->results.size() == 2 ? multiply_add(*nest_, term, steps_[nest_->results[1]], total)
                                    : combine(nest_->combiner(), dtype, total, term);
}

Value Point::or_else(Value value, Value spare) const { return select(in_use(), value, spare); }

Value Point::wrapped(const Expr& check) const {
  const Value wide = convert(steps_[check.operands[0]], DType::Int64);
  return check.wrap_negative ? select(wide < 0, wide + (check.valid.high + 1), wide) : wide;
}

Value Point::fails(const Expr& check) const {
  const Value index = wrapped(check);
  return ((index < check.valid.low) | (index > check.valid.high)) & holds(check.guard);
}

void Point::report(const Expr& check, int buffer) const {
  const Value bad = fails(check) & in_use();
  builder_->when(builder_->any_lane(bad), [&] {
    const Value given = convert(steps_[check.operands[0]], DType::Int64);
    builder_->store(buffer, builder_->index(0), builder_->index(1));
    builder_->store(buffer, builder_->index(1), builder_->broadcast(given, bad.lanes()),
                    {.mask = bad, .stride = 0});
  });
}

void Point::evaluate(int step, const Location& location) {
  const Expr& expr = nest_->body[step];
  switch (expr.kind) {
    case Expr::Kind::Constant:
      steps_[step] = constant_of(*builder_, expr.bits, expr.dtype);
      break;
    case Expr::Kind::Position:
      steps_[step] = value_of(expr.index[0], true);
      break;
    case Expr::Kind::Sum:
      internal_error("only a micro-kernel has the sum of a block");
    case Expr::Kind::Holds:
      steps_[step] = holds(expr.guard);
      break;
    case Expr::Kind::Check:
      steps_[step] = expr.dtype == DType::Bool
                         ? fails(expr)
                         : min(max(wrapped(expr), expr.valid.low), expr.valid.high);
      break;
    case Expr::Kind::Load: {
      const auto [offset, active, width] = access(location, holds(expr.guard));
      steps_[step] = builder_->load_invariant(location.buffer, {storage_type(expr.dtype), width},
                                              offset, active);
      break;
    }
    case Expr::Kind::Apply: {
      if (const auto guard = lanes() > 1 ? as_guard(nest_->body, expr) : std::nullopt) {
        steps_[step] = holds(*guard);
        break;
      }
      std::vector<Value> operands;
      operands.reserve(expr.operands.size());
      for (const int operand : expr.operands) {
        operands.push_back(steps_[operand]);
      }
      steps_[step] =
          emit_elementwise(expr.op, nest_->body[expr.operands.back()].dtype, expr.dtype, operands);
      break;
    }
  }
}

Value constant_of(Builder& builder, graph::Bits bits, DType dtype) {
  const DType integer = graph::integer_of_same_size(dtype);
  return dtype == DType::Bool ? builder.constant(bits != 0, dtype)
                              : bitcast(builder.constant(graph::from_bits(bits, integer), integer),
                                        storage_type(dtype));
}

Value combine(graph::Op combiner, DType dtype, Value a, Value b) {
  return emit_elementwise(combiner, dtype, dtype, std::array{a, b});
}

Value multiply_add(const LoopNest& product, Value a, Value b, Value sum) {
  if (product.micro_kernel.terms != 1) {
    return sum.builder->dot(product.micro_kernel.instruction, sum,
                            product.first_operand == 0 ? a : b, product.first_operand == 0 ? b : a);
  }
  const DType dtype = sum.dtype();
  return is_floating(dtype)
             ? fma(a, b, sum)
             : combine(graph::Op::Add, dtype, combine(graph::Op::Mul, dtype, a, b), sum);
}

}  // namespace frit::codegen
