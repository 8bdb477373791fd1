/// What a symbolic Dim is made of. Only the files that look into one need this.
#pragma once

#include <array>
#include <compare>
#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "graph/symbolic/symbolic.h"

namespace frit::graph {

/// A size that the user named, or one derived from two others by what is not polynomial.
struct Symbol {
  enum class Kind : uint8_t { Named, Quotient, Min, Max, Group };
  /// A hash of the definition, wide enough to stand for it. Definitions share their parts, so
  /// comparing two as trees could take exponential time.
  using Fingerprint = std::array<uint64_t, 2>;

  Kind kind = Kind::Named;
  std::string name = {};
  Dim left = {};
  Dim right = {};
  /// The limits of an int64 stand for no limit.
  int64_t low = 0;
  int64_t high = 0;
  /// A named one that counts things so large that its hint is one of them.
  bool is_usually_one = false;
  Fingerprint fingerprint = {};
  /// Its value at each Scale.
  std::array<double, kScaleValues.size()> samples = {};
};

struct Factor {
  std::shared_ptr<const Symbol> symbol;

  const Symbol* operator->() const { return symbol.get(); }
  friend bool operator==(const Factor& a, const Factor& b) {
    return a->fingerprint == b->fingerprint;
  }
  /// Named symbols go first, by name.
  friend std::strong_ordering operator<=>(const Factor& a, const Factor& b) {
    return a == b ? std::strong_ordering::equal
                  : std::tie(a->kind, a->name, a->fingerprint) <=>
                        std::tie(b->kind, b->name, b->fingerprint);
  }
};

/// A sorted product of symbols.
using Monomial = std::vector<Factor>;

struct Term {
  Monomial factors;
  int64_t coefficient = 1;

  friend std::strong_ordering operator<=>(const Term&, const Term&) = default;
};

}  // namespace frit::graph

struct frit::detail::SymbolicTerms {
  /// Sorted, each with some factor and a coefficient that is not zero.
  std::vector<graph::Term> terms;

  static std::span<const graph::Term> of(const Dim& dim) {
    return dim.terms_ ? std::span(dim.terms_->terms) : std::span<const graph::Term>();
  }
  static int64_t constant_of(const Dim& dim) { return dim.constant_; }
  /// The sum of any terms.
  static Dim sum(std::vector<graph::Term> terms, int64_t constant = 0);
};

namespace frit::graph {

using Terms = detail::SymbolicTerms;

inline Dim as_dim(const Factor& factor) { return Terms::sum({{{factor}}}); }
/// The symbol that is all of `dim`, or null.
const Symbol* lone_symbol(const Dim& dim);
/// Takes a symbol with its definition and its range, and fills in the rest.
Dim make_symbol(Symbol symbol);
/// A derived symbol, or something simpler with its value.
Dim derive(Symbol::Kind kind, const Dim& left, const Dim& right);

/// The value at a scale, roughly.
double sample_of(const Dim& dim, Scale scale);

}  // namespace frit::graph
