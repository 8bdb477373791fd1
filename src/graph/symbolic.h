/// What can be known about a Dim that may hold size symbols.
#pragma once

#include <cstdint>
#include <string>

#include "frit/dim.h"

namespace frit::graph {

/// A size known only to lie in [low, high], with low >= 0. Its name is its identity.
Dim symbol(const std::string& name, int64_t low, int64_t high);

/// True if a <= b for every value of the symbols. False means "not proved".
bool provably_at_most(const Dim& a, const Dim& b);
/// The lesser, or the greater, of the two. Where that depends on the symbols, a constant bound.
Dim at_most_both(const Dim& a, const Dim& b);
Dim at_least_both(const Dim& a, const Dim& b);

/// The part of `dividend` that `divisor` goes into for all values, and what is left:
/// (6*S + T + 5) by 2*S gives 3 and T + 5. Constants divide as integers, rounding down.
struct Division {
  Dim quotient;
  Dim remainder;
};
Division divide(const Dim& dividend, const Dim& divisor);

/// `dim` with the symbol `name` replaced by `value`.
Dim substitute(const Dim& dim, const std::string& name, const Dim& value);

/// A total order with no meaning but that it is fixed, for sorting terms.
std::strong_ordering structural_order(const Dim& a, const Dim& b);

inline int64_t ceil_div(int64_t a, int64_t b) { return a / b + (a % b > 0 ? 1 : 0); }
inline int64_t round_up(int64_t a, int64_t b) { return (Dim(ceil_div(a, b)) * b).value(); }

}  // namespace frit::graph
