// Arithmetic on Dims.

#include "graph/symbolic/symbolic.h"

#include <algorithm>
#include <numeric>

#include "graph/ir/fail.h"
#include "graph/symbolic/comparisons.h"
#include "graph/symbolic/polynomial.h"

namespace frit {
namespace {

using graph::Factor;
using graph::Monomial;
using graph::Symbol;
using graph::Term;
using graph::Terms;

/// Arithmetic is right whatever this says of a symbol, so `Comparisons` need not hear of it.
bool is_number(const Dim& dim, int64_t number) { return dim.is_constant() && dim == number; }

int64_t checked_add(int64_t a, int64_t b) {
  int64_t sum = 0;
  if (__builtin_add_overflow(a, b, &sum)) {
    fail("a size overflows 64 bits: {} + {}", a, b);
  }
  return sum;
}

int64_t checked_subtract(int64_t a, int64_t b) {
  int64_t difference = 0;
  if (__builtin_sub_overflow(a, b, &difference)) {
    fail("a size overflows 64 bits: {} - {}", a, b);
  }
  return difference;
}

int64_t checked_multiply(int64_t a, int64_t b) {
  int64_t product = 0;
  if (__builtin_mul_overflow(a, b, &product)) {
    fail("a size overflows 64 bits: {} * {}", a, b);
  }
  return product;
}

int64_t floor_divide(int64_t a, int64_t b) {
  if (b == -1) {
    return checked_multiply(a, b);
  }
  return a / b - (a % b != 0 && (a < 0) != (b < 0) ? 1 : 0);
}

int64_t floor_remainder(int64_t a, int64_t b) {
  const int64_t truncated = b == -1 ? 0 : a % b;
  return truncated != 0 && (a < 0) != (b < 0) ? truncated + b : truncated;
}

/// With the constant, as a term with no factors.
std::vector<Term> all_terms(const Dim& dim) {
  std::vector<Term> terms(Terms::of(dim).begin(), Terms::of(dim).end());
  if (Terms::constant_of(dim) != 0) {
    terms.push_back({{}, Terms::constant_of(dim)});
  }
  return terms;
}

/// Rounds down what has no whole multiple of the divisor left in it. Equal quotients should look
/// alike, so (4*S + 6) / 8 becomes (S + 1) / 2, and (S/2 + 1) / 3 becomes (S + 2) / 6.
Dim proper_quotient(const Dim& dividend, const Dim& divisor) {
  if (provably_at_most(0, dividend) && provably_at_most(dividend + 1, divisor)) {
    return 0;
  }
  const Dim varying = dividend - Terms::constant_of(dividend);
  const int64_t common = std::gcd(graph::known_divisor(varying), graph::known_divisor(divisor));
  // Rounding down twice is rounding down once only if the second divisor is positive.
  if (common > 1 && (Terms::constant_of(dividend) % common == 0 || provably_at_most(0, divisor))) {
    return graph::divide(dividend, common).quotient / (divisor / common);
  }
  const Symbol* inner = graph::lone_symbol(varying);
  if (inner != nullptr && inner->kind == Symbol::Kind::Quotient && inner->right.is_constant() &&
      divisor.is_constant()) {
    return (inner->left + inner->right * Terms::constant_of(dividend)) / (inner->right * divisor);
  }
  return graph::make_symbol({.kind = Symbol::Kind::Quotient, .left = dividend, .right = divisor});
}

Dim extreme(Symbol::Kind kind, const Dim& a, const Dim& b) {
  const bool least = kind == Symbol::Kind::Min;
  if (provably_at_most(a, b)) {
    return least ? a : b;
  }
  if (provably_at_most(b, a)) {
    return least ? b : a;
  }
  const auto [constant_first, other] = std::minmax(a, b, graph::StructuralLess());
  return graph::make_symbol({.kind = kind, .left = other, .right = constant_first});
}

}  // namespace

Dim detail::SymbolicTerms::sum(std::vector<Term> terms, int64_t constant) {
  std::ranges::sort(terms, {}, &Term::factors);
  std::vector<Term> merged;
  merged.reserve(terms.size());
  for (Term& term : terms) {
    if (term.factors.empty()) {
      constant = checked_add(constant, term.coefficient);
    } else if (!merged.empty() && merged.back().factors == term.factors) {
      merged.back().coefficient = checked_add(merged.back().coefficient, term.coefficient);
    } else {
      merged.push_back(std::move(term));
    }
  }
  std::erase_if(merged, [](const Term& term) { return term.coefficient == 0; });
  Dim dim = constant;
  if (!merged.empty()) {
    dim.terms_ = std::make_shared<SymbolicTerms>(SymbolicTerms{std::move(merged)});
  }
  return dim;
}

int64_t Dim::throw_symbolic() const { fail("the size {} is symbolic, not a number", *this); }

bool Dim::equals_symbolic(const Dim& other) const {
  if (constant_ == other.constant_ && has_terms_of(other)) {
    return true;
  }
  graph::Comparisons::note_unequal(*this, other);
  return false;
}

bool Dim::has_terms_of(const Dim& other) const {
  return terms_ && other.terms_ && terms_->terms == other.terms_->terms;
}

Dim& Dim::operator+=(const Dim& other) {
  const int64_t constant = checked_add(constant_, other.constant_);
  if (terms_ && other.terms_) {
    std::vector<Term> both = terms_->terms;
    both.insert(both.end(), other.terms_->terms.begin(), other.terms_->terms.end());
    terms_ = Terms::sum(std::move(both)).terms_;
  } else if (other.terms_) {
    terms_ = other.terms_;
  }
  constant_ = constant;
  return *this;
}

Dim& Dim::operator-=(const Dim& other) {
  if (!other.is_constant()) {
    return *this += other * -1;
  }
  constant_ = checked_subtract(constant_, other.constant_);
  return *this;
}

Dim& Dim::operator*=(const Dim& other) {
  if (is_constant() && other.is_constant()) {
    constant_ = checked_multiply(constant_, other.constant_);
    return *this;
  }
  if (is_number(*this, 1) || is_number(other, 1)) {
    return is_number(other, 1) ? *this : *this = other;
  }
  const std::vector<Term> others = all_terms(other);
  std::vector<Term> product;
  for (const auto& [left, a] : all_terms(*this)) {
    for (const auto& [right, b] : others) {
      product.push_back({{}, checked_multiply(a, b)});
      std::ranges::merge(left, right, std::back_inserter(product.back().factors));
    }
  }
  return *this = Terms::sum(std::move(product));
}

Dim& Dim::operator/=(const Dim& other) {
  if (is_constant() && other.is_constant() && other != 0) {
    constant_ = floor_divide(constant_, other.constant_);
    return *this;
  }
  if (provably_at_most(other, -1)) {
    return *this = -*this / -other;
  }
  const auto [quotient, remainder] = graph::divide(*this, other);
  return *this = is_number(remainder, 0) ? quotient : quotient + proper_quotient(remainder, other);
}

Dim& Dim::operator%=(const Dim& other) {
  if (is_constant() && other.is_constant() && other != 0) {
    constant_ = floor_remainder(constant_, other.constant_);
    return *this;
  }
  return *this -= *this / other * other;
}

std::strong_ordering Dim::compare(const Dim& other) const {
  if (terms_ == other.terms_ || has_terms_of(other)) {
    return constant_ <=> other.constant_;
  }
  if (provably_at_most(*this + 1, other)) {
    return std::strong_ordering::less;
  }
  if (provably_at_most(other + 1, *this)) {
    return std::strong_ordering::greater;
  }
  fail("the order of the sizes {} and {} depends on their symbols", *this, other);
}

Dim detail::least(const Dim& a, const Dim& b) { return extreme(Symbol::Kind::Min, a, b); }
Dim detail::greatest(const Dim& a, const Dim& b) { return extreme(Symbol::Kind::Max, a, b); }

Dim size_symbol(const std::string& name, int64_t low, int64_t high) {
  if (name.empty()) {
    fail("size_symbol: the name is empty: give one, such as \"batch\"");
  }
  if (high < low) {
    fail("size_symbol: {} cannot range from {} to {}: give the lower limit first", name, low, high);
  }
  return graph::make_symbol({.name = name, .low = low, .high = high});
}

Dim Shape::numel() const {
  Dim product = 1;
  for (const Dim& dim : *this) {
    product *= dim;
  }
  return product;
}

namespace graph {

const Symbol* lone_symbol(const Dim& dim) {
  const std::span<const Term> terms = Terms::of(dim);
  const bool is_alone = terms.size() == 1 && terms[0].factors.size() == 1 &&
                        terms[0].coefficient == 1 && Terms::constant_of(dim) == 0;
  return is_alone ? terms[0].factors[0].symbol.get() : nullptr;
}

const std::string* name_of_symbol(const Dim& dim) {
  const Symbol* symbol = lone_symbol(dim);
  return symbol != nullptr && symbol->kind == Symbol::Kind::Named ? &symbol->name : nullptr;
}

Dim grouped(const Dim& sum) {
  if (Terms::of(sum).size() + (Terms::constant_of(sum) != 0 ? 1 : 0) <= 1) {
    return sum;
  }
  const int64_t common = known_divisor(sum);
  return make_symbol({.kind = Symbol::Kind::Group, .left = sum / common}) * common;
}

Dim derive(Symbol::Kind kind, const Dim& left, const Dim& right) {
  if (kind == Symbol::Kind::Group) {
    return grouped(left);
  }
  return kind == Symbol::Kind::Quotient ? left / right : extreme(kind, left, right);
}

int64_t constant_term(const Dim& dim) { return Terms::constant_of(dim); }

int64_t known_divisor(const Dim& dim) {
  int64_t divisor = std::abs(Terms::constant_of(dim));
  for (const Term& term : Terms::of(dim)) {
    divisor = std::gcd(divisor, term.coefficient);
  }
  return divisor;
}

int degree_of(const Dim& dim) {
  size_t degree = 0;
  for (const Term& term : Terms::of(dim)) {
    degree = std::max(degree, term.factors.size());
  }
  return static_cast<int>(degree);
}

Division divide(const Dim& dividend, const Dim& divisor) {
  if (is_number(divisor, 0)) {
    fail("cannot divide the size {} by zero", dividend);
  }
  if (dividend.is_constant() && divisor.is_constant()) {
    return {dividend / divisor, dividend % divisor};
  }
  // Long division by the divisor's term of highest degree, which lowers the degree at each step.
  const auto by_degree = [](const Term& term) { return term.factors.size(); };
  const Term lead = std::ranges::max(all_terms(divisor), {}, by_degree);
  Division result{0, dividend};
  for (size_t degree = degree_of(dividend) + 1; degree-- > lead.factors.size();) {
    for (const auto& [factors, coefficient] : all_terms(result.remainder)) {
      if (factors.size() == degree && std::ranges::includes(factors, lead.factors)) {
        Monomial rest;
        std::ranges::set_difference(factors, lead.factors, std::back_inserter(rest));
        const Dim step = Terms::sum({{rest, floor_divide(coefficient, lead.coefficient)}});
        result.quotient += step;
        result.remainder -= step * divisor;
      }
    }
  }
  return result;
}

std::optional<Dim> exact_quotient(const Dim& dividend, const Dim& divisor) {
  auto [quotient, remainder] = divide(dividend, divisor);
  return remainder == 0 ? std::optional(std::move(quotient)) : std::nullopt;
}

Dim Substitution::operator()(const Dim& dim) {
  Dim sum = Terms::constant_of(dim);
  for (const auto& [factors, coefficient] : Terms::of(dim)) {
    Dim product = coefficient;
    for (const Factor& factor : factors) {
      if (!known_.contains(factor->fingerprint)) {
        known_.emplace(factor->fingerprint,
                       factor->kind == Symbol::Kind::Named
                           ? rule_(as_dim(factor))
                           : derive(factor->kind, (*this)(factor->left), (*this)(factor->right)));
      }
      product *= known_.at(factor->fingerprint);
    }
    sum += product;
  }
  return sum;
}

Shape Substitution::operator()(Shape dims) {
  for (Dim& dim : dims) {
    dim = (*this)(dim);
  }
  return dims;
}

Dim substitute(const Dim& dim, const std::string& name, const Dim& value) {
  return Substitution([&](const Dim& old) { return *name_of_symbol(old) == name ? value : old; })(
      dim);
}

std::strong_ordering structural_order(const Dim& a, const Dim& b) {
  if (a.is_constant() && b.is_constant()) {
    return a.value() <=> b.value();
  }
  const std::span<const Term> x = Terms::of(a);
  const std::span<const Term> y = Terms::of(b);
  const auto order = std::lexicographical_compare_three_way(x.begin(), x.end(), y.begin(), y.end());
  return order != 0 ? order : Terms::constant_of(a) <=> Terms::constant_of(b);
}

}  // namespace graph
}  // namespace frit
