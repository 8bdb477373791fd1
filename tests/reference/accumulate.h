/// Sums, products and extremes of many elements, in whatever order frit takes them.
#pragma once

#include <span>

#include "graph/ir/op.h"
#include "reference/estimate.h"

namespace frit::test {

/// A float within `radius` of `middle`. If the radius is 0, it is a multiple of 2^`grain`.
struct Term {
  double middle = 0;
  double radius = 0;
  int grain = 0;
};
Term term_of(const Estimate& x);

/// A sum of floats. It is exact when no partial sum can need rounding, as with small whole numbers.
class Sum {
 public:
  void add(const Term& term);
  void add_products(std::span<const Term> left, std::span<const Term> right);
  /// For a sum that frit carries in `carried` and then rounds to `dtype`.
  Estimate result(const Precision& carried, DType dtype) const;

 private:
  long double middle_ = 0;
  double radius_ = 0;
  /// Of the finite terms. No partial sum of them exceeds it.
  double magnitude_ = 0;
  int grain_ = 1 << 20;
  int64_t count_ = 0;
};

/// A product of floats, which is unknown if some order could overflow or underflow.
class Product {
 public:
  void multiply(const Estimate& x);
  Estimate result(const Precision& carried, DType dtype) const;

 private:
  Estimate value_ = point(1);
  /// Bounds on the size of any partial product.
  double largest_ = 1;
  double smallest_ = 1;
  /// The product of the significands as odd integers, which tells whether any rounding occurs.
  double significand_ = 1;
  int64_t count_ = 0;
};

/// A reduction or scan of any dtype by Add, Mul, Maximum or Minimum.
class Accumulator {
 public:
  Accumulator(graph::Op combiner, DType dtype, const Precision& carried);
  void take(const Estimate& x);
  Estimate result() const;

 private:
  bool depends_on_order() const;

  graph::Op combiner_;
  DType dtype_;
  Precision carried_;
  Estimate folded_;
  Sum sum_;
  Product product_;
};

/// What a GPU's atomics make of one element of a float dtype, by Add or Mul. `terms` are the
/// element and the values that meet there. They come in any order, and each step rounds to the
/// dtype.
Estimate combined_atomically(graph::Op combiner, DType dtype, std::span<const Estimate> terms);

}  // namespace frit::test
