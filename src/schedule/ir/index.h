/// Index expressions: the only description of views and padding. Every operation simplifies, using
/// the ranges of the variables, so equal addresses almost always compare equal.
///
///   (i*S + j) / S  ->  i       (x / 4)*4 + x % 4  ->  x       where 0 <= j < S, for any Dim S
#pragma once

#include <compare>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "graph/symbolic/interval.h"
#include "graph/symbolic/symbolic.h"

namespace frit::schedule {

using graph::size_hint;

/// A set of axes, one bit each.
using AxisSet = uint64_t;
/// Variables below this are axes. The others stand for values loaded at run time.
inline constexpr int kFirstLoaded = 63;
inline constexpr AxisSet kAnyLoaded = AxisSet{1} << kFirstLoaded;
inline AxisSet bit(int axis) { return AxisSet{1} << axis; }
inline bool has(AxisSet axes, int axis) { return (axes & bit(axis)) != 0; }

using Range = graph::Interval<Dim>;

struct Atom;

/// A constant plus a sum of atoms, each with a coefficient.
class Index {
 public:
  struct Term {
    std::shared_ptr<const Atom> atom;
    Dim coefficient;
  };

  Index() = default;
  explicit Index(Dim constant) : constant_(std::move(constant)) {}
  /// A variable with a single value is that constant.
  static Index variable(int id, const Range& range);
  static Index axis(int id, const Dim& extent) { return variable(id, {0, extent - 1}); }

  const Dim& constant() const { return constant_; }
  const std::vector<Term>& terms() const { return terms_; }
  bool is_constant() const { return terms_.empty(); }
  /// Whether every atom is a variable.
  bool is_affine() const;
  Range range() const;
  /// The axes that appear, and kAnyLoaded if a loaded value does.
  AxisSet axes() const;
  /// How many atoms it has when written out.
  int size() const;
  size_t hash() const;
  /// How far it moves with one step of the axis, if that is always the same.
  std::optional<Dim> stride(int axis) const;

  /// Replaces each variable for which `replacement` has an answer.
  using Replacement = std::function<std::optional<Index>(const Atom& variable)>;
  Index substitute(const Replacement& replacement) const;
  /// Replaces a size symbol, in coefficients, divisors and ranges alike.
  Index substitute(const std::string& symbol, const Dim& value) const;
  void for_each_atom(const std::function<void(const Atom&)>& visit) const;

  friend Index operator+(const Index& a, const Index& b);
  friend Index operator*(const Index& a, const Dim& factor);
  friend Index operator+(const Index& a, const Dim& b) { return a + Index(b); }
  friend Index operator-(const Index& a, const Index& b) { return a + b * -1; }
  friend Index operator-(const Index& a, const Dim& b) { return a + -b; }
  /// These two round down, and take a positive divisor.
  friend Index operator/(const Index& a, const Dim& divisor);
  friend Index operator%(const Index& a, const Dim& divisor);
  friend Index min(const Index& a, const Index& b);
  friend Index max(const Index& a, const Index& b);

  /// The order means nothing, but is fixed.
  friend std::strong_ordering operator<=>(const Index& a, const Index& b);
  friend bool operator==(const Index& a, const Index& b) { return (a <=> b) == 0; }

 private:
  friend struct Simplifier;
  Dim constant_;
  std::vector<Term> terms_;  // sorted by atom, with no zero coefficient
};

struct Atom {
  enum class Kind : uint8_t { Variable, Divide, Modulo, Min, Max };

  Kind kind = Kind::Variable;
  int variable = 0;
  Index left = {};
  /// A constant for Divide and Modulo.
  Index right = {};
  Range range = {};
  AxisSet axes = 0;
  int size = 1;
};

/// Axes are written i0, i1, ..., and a loaded value as the expression that gives it: e7.
std::string to_string(const Index& index);

}  // namespace frit::schedule
