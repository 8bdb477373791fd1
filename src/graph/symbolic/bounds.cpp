// The ranges of symbols, and what they prove about Dims.

#include <algorithm>
#include <cmath>
#include <functional>
#include <limits>

#include "graph/symbolic/interval.h"
#include "graph/symbolic/polynomial.h"

namespace frit::graph {
namespace {

using Kind = Symbol::Kind;
/// It holds every int64 exactly, and a product of them overflows no sooner than it matters.
using Wide = long double;

constexpr int64_t kLowest = std::numeric_limits<int64_t>::min();
constexpr int64_t kHighest = std::numeric_limits<int64_t>::max();
/// A proof looks into at most this many definitions of symbols.
constexpr int kMostUnfoldings = 12;
/// It tries no harder than plain ranges on a polynomial with more terms, or of a higher degree.
constexpr size_t kMostTerms = 16;
constexpr int kHighestDegree = 8;

bool is_unwieldy(const Dim& dim) {
  return Terms::of(dim).size() > kMostTerms || degree_of(dim) > kHighestDegree;
}

int64_t saturated(Wide value) {
  return value >= 0x1p63L ? kHighest : value <= -0x1p63L ? kLowest : static_cast<int64_t>(value);
}

Interval<Wide> bounds_of(const Dim& dim) {
  return {static_cast<Wide>(lower_bound(dim)), static_cast<Wide>(upper_bound(dim))};
}

/// If `is_shifted`, each symbol that is positive counts from its minimum.
Interval<Wide> range_of(Wide weight, const Monomial& factors, bool is_shifted) {
  Interval<Wide> product{weight, weight};
  for (const Factor& factor : factors) {
    const Wide origin = is_shifted ? std::max<int64_t>(factor->low, 0) : 0;
    product = image(product, {factor->low - origin, factor->high - origin}, std::multiplies());
  }
  return product;
}

/// Bounds each term by itself.
Interval<Wide> plain_range(const Dim& dim) {
  Interval<Wide> sum = range_of(Terms::constant_of(dim), {}, false);
  for (const auto& [factors, coefficient] : Terms::of(dim)) {
    sum += range_of(coefficient, factors, false);
  }
  return sum;
}

/// No value is lower. Counting each symbol from its minimum lets terms cancel first, so that
/// S*T - S has the bound 0 where T >= 1.
Wide shifted_lower_bound(const Dim& dim) {
  std::map<Monomial, Wide> shifted;
  for (const auto& [factors, coefficient] : Terms::of(dim)) {
    std::vector<std::pair<Monomial, Wide>> parts{{{}, static_cast<Wide>(coefficient)}};
    for (const Factor& factor : factors) {
      for (size_t part = 0, count = parts.size(); part < count; ++part) {
        if (factor->low > 0) {
          parts.emplace_back(parts[part].first, parts[part].second * factor->low);
        }
        parts[part].first.push_back(factor);
      }
    }
    for (const auto& [monomial, weight] : parts) {
      shifted[monomial] += weight;
    }
  }
  Wide least = Terms::constant_of(dim);
  for (const auto& [monomial, weight] : shifted) {
    least += range_of(weight, monomial, true).low;
  }
  return least;
}

/// Shows that polynomials are not negative, by putting the definitions of symbols in their place.
class Prover {
 public:
  bool is_never_negative(const Dim& dim) {
    if (dim.is_constant() || plain_range(dim).low >= 0) {
      return !dim.is_constant() || dim.value() >= 0;
    }
    for (const Scale scale : {Scale::Least, Scale::Tiny, Scale::Hint, Scale::Huge}) {
      if (sample_of(dim, scale) < 0) {
        return false;
      }
    }
    if (is_unwieldy(dim) || shifted_lower_bound(dim) >= 0) {
      return !is_unwieldy(dim);
    }
    std::vector<Factor> tried;
    for (const Term& term : Terms::of(dim)) {
      for (const Factor& factor : term.factors) {
        if (factor->kind != Kind::Named && std::ranges::count(tried, factor) == 0) {
          tried.push_back(factor);
          if (unfoldings_++ < kMostUnfoldings && holds_unfolded(dim, factor)) {
            return true;
          }
        }
      }
    }
    return false;
  }

 private:
  /// Reads `dim` as rest + weight*symbol, and bounds the symbol from the side that lowers that.
  bool holds_unfolded(const Dim& dim, const Factor& symbol) {
    const auto [weight, rest] = divide(dim, as_dim(symbol));
    const Interval<Wide> sign = plain_range(weight);
    const Dim& a = symbol->left;
    const Dim& b = symbol->right;
    if (is_overflow_near(dim, a) || is_overflow_near(dim, b)) {
      return false;
    }
    if (symbol->kind == Kind::Group) {
      return is_never_negative(rest + weight * a);
    }
    if (symbol->kind == Kind::Quotient) {
      // a - b + 1 <= b*symbol <= a. As `dim` is whole, it is enough that it exceeds -1.
      return (sign.low >= 0 || sign.high <= 0) && plain_range(b).low >= 1 &&
             is_never_negative(rest * b + weight * (sign.high <= 0 ? a : a - b + 1) + b - 1);
    }
    const bool needs_one = symbol->kind == Kind::Min ? sign.high <= 0 : sign.low >= 0;
    const bool holds_for_left = is_never_negative(rest + weight * a);
    return holds_for_left == needs_one ? holds_for_left : is_never_negative(rest + weight * b);
  }

  /// A proof that would overflow a coefficient is given up.
  static bool is_overflow_near(const Dim& a, const Dim& b) {
    return weight_of(a) * weight_of(b) > 0x1p60L;
  }

  static Wide weight_of(const Dim& dim) {
    Wide sum = 1 + std::fabs(static_cast<Wide>(Terms::constant_of(dim)));
    for (const Term& term : Terms::of(dim)) {
      sum += std::fabs(static_cast<Wide>(term.coefficient));
    }
    return sum;
  }

  int unfoldings_ = 0;
};

Interval<Wide> derived_range(Kind kind, const Dim& left, const Dim& right) {
  const Interval<Wide> a = bounds_of(left);
  const Interval<Wide> b = bounds_of(right);
  if (kind == Kind::Quotient && b.low < 0) {
    const Wide magnitude = std::max(-a.low, a.high);
    return {-magnitude, magnitude};
  }
  return image(a, b, [&](Wide x, Wide y) {
    const int64_t second = saturated(kind == Kind::Quotient ? std::max<Wide>(y, 1) : y);
    return static_cast<Wide>(derive(kind, saturated(x), second).value());
  });
}

double derived_sample(Kind kind, double a, double b) {
  if (kind == Kind::Quotient) {
    return b == 0 ? 0 : std::floor(a / b);
  }
  return kind == Kind::Group ? a : kind == Kind::Min ? std::min(a, b) : std::max(a, b);
}

/// Two lanes of SplitMix64's finalizer, each of which also feeds the other.
void absorb(Symbol::Fingerprint& hash, uint64_t word) {
  const auto mix = [](uint64_t x) {
    x = (x ^ x >> 30) * 0xbf58476d1ce4e5b9;
    x = (x ^ x >> 27) * 0x94d049bb133111eb;
    return x ^ x >> 31;
  };
  hash[0] = mix(hash[0] + word + 0x9e3779b97f4a7c15) ^ hash[1];
  hash[1] = mix(hash[1] + hash[0]);
}

Symbol::Fingerprint fingerprint_of(const Symbol& symbol) {
  Symbol::Fingerprint hash{};
  for (const int64_t word : {static_cast<int64_t>(symbol.kind), symbol.low, symbol.high,
                             int64_t{symbol.is_usually_one}, std::ssize(symbol.name)}) {
    absorb(hash, word);
  }
  for (const char letter : symbol.name) {
    absorb(hash, static_cast<unsigned char>(letter));
  }
  for (const Dim* operand : {&symbol.left, &symbol.right}) {
    absorb(hash, Terms::constant_of(*operand));
    absorb(hash, Terms::of(*operand).size());
    for (const auto& [factors, coefficient] : Terms::of(*operand)) {
      absorb(hash, coefficient);
      absorb(hash, factors.size());
      for (const Factor& factor : factors) {
        absorb(hash, factor->fingerprint[0]);
        absorb(hash, factor->fingerprint[1]);
      }
    }
  }
  return hash;
}

}  // namespace

Dim make_symbol(Symbol symbol) {
  if (symbol.kind != Kind::Named) {
    const Interval<Wide> range = derived_range(symbol.kind, symbol.left, symbol.right);
    symbol.low = saturated(range.low);
    symbol.high = saturated(range.high);
    if (symbol.low == symbol.high) {
      return symbol.low;
    }
  }
  for (size_t n = 0; n < kScaleValues.size(); ++n) {
    const auto scale = static_cast<Scale>(n);
    const int64_t value = scale == Scale::Hint && symbol.is_usually_one ? 1 : kScaleValues[n];
    symbol.samples[n] = symbol.kind == Kind::Named
                            ? static_cast<double>(std::clamp(value, symbol.low, symbol.high))
                            : derived_sample(symbol.kind, sample_of(symbol.left, scale),
                                             sample_of(symbol.right, scale));
  }
  symbol.fingerprint = fingerprint_of(symbol);
  return as_dim({std::make_shared<const Symbol>(std::move(symbol))});
}

double sample_of(const Dim& dim, Scale scale) {
  auto sum = static_cast<double>(Terms::constant_of(dim));
  for (const auto& [factors, coefficient] : Terms::of(dim)) {
    auto product = static_cast<double>(coefficient);
    for (const Factor& factor : factors) {
      product *= factor->samples[static_cast<size_t>(scale)];
    }
    sum += product;
  }
  return sum;
}

int64_t symbolic_value_at(const Dim& dim, Scale scale) {
  // This leaves the callers room to scale and add.
  constexpr double kLargest = 0x1p50;
  return static_cast<int64_t>(std::clamp(sample_of(dim, scale), -kLargest, kLargest));
}

int64_t lower_bound(const Dim& dim) {
  const bool may_cancel = Terms::of(dim).size() > 1 && !is_unwieldy(dim) &&
                          std::ranges::min(Terms::of(dim), {}, &Term::coefficient).coefficient < 0;
  const Wide plain = plain_range(dim).low;
  return saturated(may_cancel ? std::max(plain, shifted_lower_bound(dim)) : plain);
}

int64_t upper_bound(const Dim& dim) { return saturated(plain_range(dim).high); }

}  // namespace frit::graph

bool frit::provably_at_most(const Dim& a, const Dim& b) {
  if (a.is_constant() && b.is_constant()) {
    return a.value() <= b.value();
  }
  return graph::plain_range(a).high <= graph::plain_range(b).low ||
         graph::Prover().is_never_negative(b - a);
}
