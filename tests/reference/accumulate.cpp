#include "reference/accumulate.h"

#include <algorithm>
#include <bit>
#include <cfloat>

#include "reference/elementwise.h"

namespace frit::test {
namespace {

using graph::Op;

/// The exponent of the lowest bit that is set. Zero is a multiple of everything.
int grain_of(double value) {
  if (value == 0 || !std::isfinite(value)) {
    return 1 << 16;
  }
  int exponent = 0;
  const auto digits = static_cast<uint64_t>(std::frexp(std::fabs(value), &exponent) * 0x1p53);
  return exponent - 53 + std::countr_zero(digits);
}

Estimate identity(Op combiner, DType dtype) {
  if (combiner == Op::Add || combiner == Op::Mul) {
    return estimate_cast(DType::Bool, dtype, whole_number(combiner == Op::Mul, DType::Bool));
  }
  if (is_floating(dtype)) {
    return point(combiner == Op::Maximum ? -HUGE_VAL : HUGE_VAL);
  }
  const int64_t lowest =
      graph::is_signed_integer(dtype) ? int64_t{-1} << (8 * size_of(dtype) - 1) : 0;
  return whole_number(combiner == Op::Maximum ? lowest : ~lowest, dtype);
}

/// Of an addition or multiplication in memory. A float32 addition there drops subnormal numbers,
/// both its operand and its result.
Precision atomic_precision(Op combiner, DType dtype) {
  Precision precision = precision_of(dtype);
  if (dtype == DType::Float16) {
    precision = {11, 0x1p-24, 65504};
  } else if (dtype == DType::BFloat16) {
    precision = {8, 0x1p-133, FLT_MAX};
  } else if (dtype == DType::Float32 && combiner == Op::Add) {
    precision.smallest = 2 * FLT_MIN;
  }
  precision.most_roundings = INT64_MAX;
  return precision;
}

}  // namespace

Term term_of(const Estimate& x) {
  if (x.is_point()) {
    return {x.low, 0, grain_of(x.low)};
  }
  // The whole width, so that the rounding of the middle is covered too.
  const double width = x.known ? x.high - x.low : HUGE_VAL;
  return {std::isfinite(width) ? x.low + width / 2 : 0, width, 0};
}

void Sum::add(const Term& term) {
  middle_ += term.middle;
  radius_ += term.radius;
  magnitude_ += std::isfinite(term.middle) ? std::fabs(term.middle) : 0;
  grain_ = std::min(grain_, term.grain);
  ++count_;
}

void Sum::add_products(std::span<const Term> left, std::span<const Term> right) {
  Sum sum = *this;  // a copy stays in registers
  for (size_t i = 0; i < left.size(); ++i) {
    const Term& a = left[i];
    const Term& b = right[i];
    Term product{a.middle * b.middle, 0, a.grain + b.grain};
    if (a.radius != 0 || b.radius != 0) {
      product.radius = std::fabs(a.middle) * b.radius + (std::fabs(b.middle) + b.radius) * a.radius;
      product.grain = -(1 << 20);
    }
    if (std::isinf(product.middle) && std::isfinite(a.middle) && std::isfinite(b.middle)) {
      product.radius = HUGE_VAL;
    }
    sum.add(product);
  }
  *this = sum;
}

Estimate Sum::result(const Precision& carried, DType dtype) const {
  const double reach = magnitude_ + radius_;
  if (!(reach < carried.largest / 2)) {
    return unknown();
  }
  if (!std::isfinite(middle_) || count_ == 0) {
    return point(static_cast<double>(middle_));
  }
  if (radius_ == 0 && grain_ >= std::ilogb(carried.smallest) &&
      magnitude_ < std::ldexp(1.0, grain_ + carried.digits)) {
    return magnitude_ == 0 ? interval(-0.0, 0.0) : point(round_to(middle_, dtype));
  }
  const auto roundings = static_cast<double>(std::min(count_ + 1, carried.most_roundings));
  const long double slack = radius_ + roundings * std::ldexp(reach, -carried.digits) +
                            static_cast<double>(count_) * carried.smallest;
  return interval(round_to(middle_ - slack, dtype), round_to(middle_ + slack, dtype));
}

void Product::multiply(const Estimate& x) {
  value_ = estimate_op(Op::Mul, DType::Float64, value_, x);
  ++count_;
  if (!x.is_point()) {
    significand_ = HUGE_VAL;
  } else if (x.low == 0 || !std::isfinite(x.low)) {
    return;
  }
  if (x.known) {
    const bool holds_zero = x.low <= 0 && x.high >= 0;
    largest_ *= std::max({1.0, std::fabs(x.low), std::fabs(x.high)});
    smallest_ *= holds_zero ? 0 : std::min({1.0, std::fabs(x.low), std::fabs(x.high)});
    significand_ *= std::max(1.0, std::ldexp(std::fabs(x.low), -grain_of(x.low)));
  }
}

Estimate Product::result(const Precision& carried, DType dtype) const {
  const double smallest_normal = std::ldexp(carried.smallest, carried.digits);
  if (!value_.known || largest_ > carried.largest / 2 || smallest_ < smallest_normal) {
    return unknown();
  }
  // Twice the roundings of either order, since this evaluator rounds too.
  const double error = significand_ < std::ldexp(1.0, carried.digits)
                           ? 0
                           : std::ldexp(static_cast<double>(count_), 2 - carried.digits);
  return estimate_cast(
      DType::Float64, dtype,
      estimate_op(Op::Mul, DType::Float64, value_, interval(1 - error, 1 + error)));
}

Accumulator::Accumulator(Op combiner, DType dtype, const Precision& carried)
    : combiner_(combiner), dtype_(dtype), carried_(carried), folded_(identity(combiner, dtype)) {}

bool Accumulator::depends_on_order() const {
  return is_floating(dtype_) && (combiner_ == Op::Add || combiner_ == Op::Mul);
}

void Accumulator::take(const Estimate& x) {
  if (!depends_on_order()) {
    folded_ = estimate_op(combiner_, dtype_, folded_, x);
  } else if (combiner_ == Op::Add) {
    sum_.add(term_of(unrounded(x, dtype_)));
  } else {
    product_.multiply(x);
  }
}

Estimate Accumulator::result() const {
  if (!depends_on_order()) {
    return folded_;
  }
  return combiner_ == Op::Add ? sum_.result(carried_, dtype_) : product_.result(carried_, dtype_);
}

Estimate combined_atomically(Op combiner, DType dtype, std::span<const Estimate> terms) {
  const Precision precision = atomic_precision(combiner, dtype);
  const auto may_be_dropped = [&](const Estimate& x) {
    const auto is_tiny = [&](double end) {
      return end != 0 && std::fabs(end) < precision.smallest;
    };
    return x.known && (is_tiny(x.low) || is_tiny(x.high));
  };
  if (terms.size() == 2 && std::ranges::none_of(terms, may_be_dropped)) {
    const Estimate only_order = estimate_op(combiner, dtype, terms[0], terms[1]);
    if (!may_be_dropped(only_order)) {
      return only_order;
    }
  }
  Accumulator accumulator(combiner, dtype, precision);
  std::ranges::for_each(terms, [&](const Estimate& term) { accumulator.take(term); });
  return accumulator.result();
}

}  // namespace frit::test
