#include "graph/symbolic.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <ostream>
#include <ranges>

#include "graph/fail.h"

namespace frit {
namespace {

struct Symbol {
  std::string name;
  int64_t low = 0;
  int64_t high = 0;
  friend std::strong_ordering operator<=>(const Symbol&, const Symbol&) = default;
};

/// A sorted product of symbols. The empty one is the number one.
using Monomial = std::vector<Symbol>;
using Polynomial = std::map<Monomial, int64_t>;

int64_t checked_add(int64_t a, int64_t b) {
  int64_t sum = 0;
  if (__builtin_add_overflow(a, b, &sum)) {
    fail("a size overflows 64 bits: {} + {}", a, b);
  }
  return sum;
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

}  // namespace

struct detail::SymbolicTerms {
  Polynomial terms;  // without the constant term, and with no zero coefficient

  static Polynomial open(const Dim& dim) {
    Polynomial polynomial = dim.terms_ ? dim.terms_->terms : Polynomial{};
    if (dim.constant_ != 0) {
      polynomial[{}] = dim.constant_;
    }
    return polynomial;
  }

  static Dim close(Polynomial polynomial) {
    Dim dim = polynomial[{}];
    std::erase_if(polynomial, [](auto& term) { return term.first.empty() || term.second == 0; });
    if (!polynomial.empty()) {
      dim.terms_ = std::make_shared<SymbolicTerms>(SymbolicTerms{std::move(polynomial)});
    }
    return dim;
  }
};

namespace {

using Terms = detail::SymbolicTerms;

template <typename Replacement>
Dim replace_symbols(const Dim& dim, const Replacement& replacement) {
  Dim sum;
  for (const auto& [monomial, coefficient] : Terms::open(dim)) {
    Dim product = coefficient;
    for (const Symbol& symbol : monomial) {
      product *= replacement(symbol);
    }
    sum += product;
  }
  return sum;
}

/// No value of `dim` is lower. Counting each symbol from its minimum lets terms cancel first, so
/// that S*T - S has the bound 0 where T >= 1.
long double lower_bound_of(const Dim& dim) {
  const Dim shifted = replace_symbols(dim, [](const Symbol& symbol) {
    return graph::symbol(symbol.name, 0, symbol.high - symbol.low) + symbol.low;
  });
  long double least = 0;
  for (const auto& [monomial, coefficient] : Terms::open(shifted)) {
    long double term = coefficient;
    for (const Symbol& symbol : monomial) {
      term *= coefficient < 0 ? symbol.high : 0;
    }
    least += term;
  }
  return least;
}

}  // namespace

int64_t Dim::throw_symbolic() const { fail("the size {} is symbolic, not a number", *this); }

bool Dim::has_terms_of(const Dim& other) const {
  return terms_ && other.terms_ && terms_->terms == other.terms_->terms;
}

Dim& Dim::operator+=(const Dim& other) {
  if (other.is_constant()) {
    constant_ = checked_add(constant_, other.constant_);
    return *this;
  }
  Polynomial sum = Terms::open(*this);
  for (const auto& [monomial, coefficient] : Terms::open(other)) {
    sum[monomial] = checked_add(sum[monomial], coefficient);
  }
  return *this = Terms::close(std::move(sum));
}

Dim& Dim::operator-=(const Dim& other) { return *this += other * -1; }

Dim& Dim::operator*=(const Dim& other) {
  if (is_constant() && other.is_constant()) {
    constant_ = checked_multiply(constant_, other.constant_);
    return *this;
  }
  Polynomial product;
  for (const auto& [left, a] : Terms::open(*this)) {
    for (const auto& [right, b] : Terms::open(other)) {
      Monomial both;
      std::ranges::merge(left, right, std::back_inserter(both));
      product[both] = checked_add(product[both], checked_multiply(a, b));
    }
  }
  return *this = Terms::close(std::move(product));
}

Dim& Dim::operator/=(const Dim& other) {
  const auto [quotient, remainder] = graph::divide(*this, other);
  const bool settled =
      (is_constant() && other.is_constant()) || remainder == 0 ||
      (graph::provably_at_most(0, remainder) && graph::provably_at_most(remainder + 1, other));
  if (!settled) {
    fail("the size ({}) / ({}) is not a polynomial", *this, other);
  }
  return *this = quotient;
}

Dim& Dim::operator%=(const Dim& other) { return *this -= *this / other * other; }

std::strong_ordering Dim::compare(const Dim& other) const {
  if (terms_ == other.terms_ || has_terms_of(other)) {
    return constant_ <=> other.constant_;
  }
  if (graph::provably_at_most(*this + 1, other)) {
    return std::strong_ordering::less;
  }
  if (graph::provably_at_most(other + 1, *this)) {
    return std::strong_ordering::greater;
  }
  fail("the order of the sizes {} and {} depends on their symbols", *this, other);
}

Dim Shape::numel() const {
  Dim product = 1;
  for (const Dim& dim : *this) {
    product *= dim;
  }
  return product;
}

std::string to_string(const Dim& dim) {
  if (dim.is_constant()) {
    return fmt::to_string(dim.value());
  }
  const Polynomial polynomial = Terms::open(dim);
  std::vector<std::string> terms;
  for (const auto& [monomial, coefficient] : std::views::reverse(polynomial)) {
    std::vector<std::string> factors;
    if (coefficient != 1 || monomial.empty()) {
      factors.push_back(fmt::to_string(coefficient));
    }
    for (const Symbol& symbol : monomial) {
      factors.push_back(symbol.name);
    }
    terms.push_back(fmt::format("{}", fmt::join(factors, "*")));
  }
  return fmt::format("{}", fmt::join(terms, " + "));
}

std::string to_string(const Shape& shape) {
  return fmt::format("[{}]", fmt::join(shape.begin(), shape.end(), ", "));
}

std::ostream& operator<<(std::ostream& stream, const Dim& dim) { return stream << to_string(dim); }
std::ostream& operator<<(std::ostream& stream, const Shape& shape) {
  return stream << to_string(shape);
}

namespace graph {

Dim symbol(const std::string& name, int64_t low, int64_t high) {
  if (low < 0 || high < low) {
    fail("the size symbol {} cannot range from {} to {}", name, low, high);
  }
  return Terms::close({{{Symbol{name, low, high}}, 1}});
}

bool provably_at_most(const Dim& a, const Dim& b) {
  if (a.is_constant() && b.is_constant()) {
    return a.value() <= b.value();
  }
  return lower_bound_of(b - a) >= 0;
}

Dim at_most_both(const Dim& a, const Dim& b) {
  if (provably_at_most(a, b)) {
    return a;
  }
  if (provably_at_most(b, a)) {
    return b;
  }
  const long double bound = std::min(lower_bound_of(a), lower_bound_of(b));
  if (std::fabs(bound) >= 0x1p63L) {
    fail("a size overflows 64 bits: the lesser of {} and {}", a, b);
  }
  return static_cast<int64_t>(bound);
}

Dim at_least_both(const Dim& a, const Dim& b) { return -at_most_both(-a, -b); }

Division divide(const Dim& dividend, const Dim& divisor) {
  if (divisor == 0) {
    fail("cannot divide the size {} by zero", dividend);
  }
  if (dividend.is_constant() && divisor.is_constant()) {
    const Dim quotient = floor_divide(dividend.value(), divisor.value());
    return {quotient, dividend - quotient * divisor};
  }
  // Long division by the divisor's term of highest degree, which lowers the degree at each step.
  const auto by_degree = [](const auto& term) { return term.first.size(); };
  const Polynomial terms = Terms::open(divisor);
  const auto& [lead, lead_coefficient] = *std::ranges::max_element(terms, {}, by_degree);
  Division result{0, dividend};
  for (size_t degree = 64; degree-- > lead.size();) {
    for (const auto& [monomial, coefficient] : Terms::open(result.remainder)) {
      if (monomial.size() == degree && std::ranges::includes(monomial, lead)) {
        Monomial rest;
        std::ranges::set_difference(monomial, lead, std::back_inserter(rest));
        const Dim step = Terms::close({{rest, floor_divide(coefficient, lead_coefficient)}});
        result.quotient += step;
        result.remainder -= step * divisor;
      }
    }
  }
  return result;
}

Dim substitute(const Dim& dim, const std::string& name, const Dim& value) {
  return replace_symbols(dim, [&](const Symbol& old) {
    return old.name == name ? value : symbol(old.name, old.low, old.high);
  });
}

std::strong_ordering structural_order(const Dim& a, const Dim& b) {
  if (a.is_constant() && b.is_constant()) {
    return a.value() <=> b.value();
  }
  if (a.is_constant() != b.is_constant()) {
    return b.is_constant() <=> a.is_constant();
  }
  return Terms::open(a) <=> Terms::open(b);
}

}  // namespace graph
}  // namespace frit
