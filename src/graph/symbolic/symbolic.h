/// What can be known about a Dim that may hold size symbols.
#pragma once

#include <array>
#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "frit/dim.h"

namespace frit::graph {

using frit::provably_at_most;

/// Whether the two can be equal. False means "proved to differ".
inline bool may_equal(const Dim& a, const Dim& b) {
  if (a.is_constant() && b.is_constant()) {
    return a == b;
  }
  return a == b || !(provably_at_most(a - b, -1) || provably_at_most(1, a - b));
}

/// Constants that no value lies beyond. The limits of an int64 stand for no limit.
int64_t lower_bound(const Dim& dim);
int64_t upper_bound(const Dim& dim);
/// The term with no symbol in it.
int64_t constant_term(const Dim& dim);
/// The greatest constant that is seen to divide every value.
int64_t known_divisor(const Dim& dim);

/// For choices that need a number but are right for any: every named symbol takes the same value,
/// or the nearest in its range.
enum class Scale : uint8_t { Least, Tiny, Small, Hint, Large, Huge, Vast };
inline constexpr std::array<int64_t, 7> kScaleValues{1, 4, 16, 64, 512, 4096, 1 << 24};
int64_t symbolic_value_at(const Dim& dim, Scale scale);
inline int64_t value_at(const Dim& dim, Scale scale) {
  return dim.is_constant() ? dim.value() : symbolic_value_at(dim, scale);
}
inline int64_t size_hint(const Dim& dim) { return value_at(dim, Scale::Hint); }
/// The most symbols that are multiplied together in a term.
int degree_of(const Dim& dim);

/// The part of `dividend` that `divisor` goes into for all values, and what is left:
/// (6*S + T + 5) by 2*S gives 3 and T + 5. Constants divide as integers, rounding down.
struct Division {
  Dim quotient;
  Dim remainder;
};
Division divide(const Dim& dividend, const Dim& divisor);
/// The quotient, if nothing is left for any value.
std::optional<Dim> exact_quotient(const Dim& dividend, const Dim& divisor);

/// The same value, as one factor that products do not multiply out. A product of n sums would
/// otherwise have 2^n terms.
Dim grouped(const Dim& sum);

/// The name of a symbol from `size_symbol`, or null if `dim` is anything else.
const std::string* name_of_symbol(const Dim& dim);

/// Replaces named symbols, within quotients, minima and maxima too.
class Substitution {
 public:
  /// Gives what stands for a named symbol, which may be the symbol itself. It is asked once.
  using Rule = std::function<Dim(const Dim& symbol)>;
  explicit Substitution(Rule rule) : rule_(std::move(rule)) {}

  Dim operator()(const Dim& dim);
  Shape operator()(Shape dims);

 private:
  Rule rule_;
  std::map<std::array<uint64_t, 2>, Dim> known_;
};

/// `dim` with the symbol `name` replaced by `value`.
Dim substitute(const Dim& dim, const std::string& name, const Dim& value);

/// A total order with no meaning but that it is fixed, for sorting terms.
std::strong_ordering structural_order(const Dim& a, const Dim& b);
struct StructuralLess {
  bool operator()(const Dim& a, const Dim& b) const { return structural_order(a, b) < 0; }
};

/// Prints Dims that have long parts in common, by giving each such part a name: d0, d1, ...
class Abbreviations {
 public:
  explicit Abbreviations(std::string prefix) : prefix_(std::move(prefix)) {}

  std::string operator()(const Dim& dim);
  /// Such as "d0 = min(S, 256)". Each uses only the names before it.
  const std::vector<std::string>& definitions() const { return definitions_; }

 private:
  std::string prefix_;
  std::map<std::array<uint64_t, 2>, std::string> known_;
  std::vector<std::string> definitions_;
};

inline int64_t ceil_div(int64_t a, int64_t b) { return a / b + (a % b > 0 ? 1 : 0); }
inline int64_t round_up(int64_t a, int64_t b) { return (Dim(ceil_div(a, b)) * b).value(); }

}  // namespace frit::graph
