#include "schedule/ir/index.h"

#include <algorithm>

#include "graph/ir/fail.h"

namespace frit::schedule {

using graph::exact_quotient;
using Kind = Atom::Kind;

namespace {

std::strong_ordering compare(const Atom& a, const Atom& b) {
  if (&a == &b) {
    return std::strong_ordering::equal;
  }
  return std::tie(a.kind, a.variable, a.left, a.right) <=>
         std::tie(b.kind, b.variable, b.left, b.right);
}

bool lies_below(const Index& index, const Dim& limit) {
  const Range range = index.range();
  return provably_at_most(0, range.low) && provably_at_most(range.high + 1, limit);
}

Index rebuild(Kind kind, const Index& left, const Index& right) {
  switch (kind) {
    case Kind::Divide:
      return left / right.constant();
    case Kind::Modulo:
      return left % right.constant();
    case Kind::Min:
      return min(left, right);
    default:
      return max(left, right);
  }
}

}  // namespace

struct Simplifier {
  static Index of(const Index::Term& term) {
    Index index;
    index.terms_.push_back(term);
    return index;
  }

  static Index of(Kind kind, const Index& left, const Index& right, Range range) {
    if (range.low == range.high) {
      return Index(range.low);
    }
    return of(
        {std::make_shared<Atom>(Atom{kind, 0, left, right, std::move(range),
                                     left.axes() | right.axes(), 1 + left.size() + right.size()}),
         1});
  }

  static Index plain_sum(const Index& a, const Index& b) {
    Index sum(a.constant_ + b.constant_);
    sum.terms_.reserve(a.terms_.size() + b.terms_.size());
    auto next = b.terms_.begin();
    for (Index::Term term : a.terms_) {
      for (; next != b.terms_.end() && compare(*next->atom, *term.atom) <= 0; ++next) {
        if (compare(*next->atom, *term.atom) < 0) {
          sum.terms_.push_back(*next);
        } else {
          term.coefficient += next->coefficient;
        }
      }
      if (term.coefficient != 0) {
        sum.terms_.push_back(std::move(term));
      }
    }
    sum.terms_.insert(sum.terms_.end(), next, b.terms_.end());
    return sum;
  }

  /// Puts digits back together: x % d + (x / d)*d is x, and x % d + (x / d % e)*d is x % (d*e).
  static Index join_digits(const Index& sum) {
    for (const Index::Term& low : sum.terms_) {
      if (low.atom->kind != Kind::Modulo) {
        continue;
      }
      const Index& x = low.atom->left;
      const Dim& base = low.atom->right.constant();
      const Dim scale = low.coefficient * base;
      for (const Index::Term& high : sum.terms_) {
        if (high.atom->kind == Kind::Variable || high.coefficient != scale || &high == &low) {
          continue;
        }
        const bool bounded = high.atom->kind == Kind::Modulo;
        const Dim& top = high.atom->right.constant();
        const Index digit = bounded ? x / base % top : x / base;
        const Index rest = plain_sum(plain_sum(sum, of(low) * -1), digit * -scale);
        const auto is_high = [&](const Index::Term& t) {
          return compare(*t.atom, *high.atom) == 0;
        };
        if (std::ranges::any_of(digit.terms_, is_high) &&
            std::ranges::none_of(rest.terms_, is_high)) {
          const Index joined = plain_sum(rest, (bounded ? x % (base * top) : x) * low.coefficient);
          if (joined.size() < sum.size()) {
            return join_digits(joined);
          }
        }
      }
    }
    return sum;
  }

  /// index = multiple*divisor + rest, where no coefficient of the rest is a multiple.
  struct Split {
    Index multiple;
    Index rest;
  };
  static Split split(const Index& index, const Dim& divisor) {
    Split parts;
    for (const auto& [atom, coefficient] : index.terms_) {
      const std::optional<Dim> quotient = exact_quotient(coefficient, divisor);
      (quotient ? parts.multiple : parts.rest)
          .terms_.push_back({atom, quotient.value_or(coefficient)});
    }
    // Moving by whole divisors, the rest starts as near above zero as it can.
    const Dim shift = graph::divide(parts.rest.range().low + index.constant_, divisor).quotient;
    parts.multiple.constant_ = shift;
    parts.rest.constant_ = index.constant_ - shift * divisor;
    return parts;
  }

  /// Finds a factor of the divisor such that index = multiple*factor + rest, with 0 <= rest <
  /// factor.
  static std::optional<std::pair<Dim, Split>> split_by_factor(const Index& index,
                                                              const Dim& divisor) {
    for (const Index::Term& term : index.terms_) {
      const Dim factor =
          provably_at_most(0, term.coefficient) ? term.coefficient : -term.coefficient;
      if (factor != 1 && provably_at_most(1, factor) && exact_quotient(divisor, factor)) {
        if (Split parts = split(index, factor); lies_below(parts.rest, factor)) {
          return std::pair(factor, std::move(parts));
        }
      }
    }
    return std::nullopt;
  }

  static Index divide(const Index& index, const Dim& divisor) {
    const auto [multiple, rest] = split(index, divisor);
    if (lies_below(rest, divisor)) {
      return multiple;
    }
    if (const auto found = split_by_factor(rest, divisor)) {
      return multiple + found->second.multiple / (divisor / found->first);
    }
    for (const Index::Term& term : rest.terms_) {
      const Atom& atom = *term.atom;
      const Dim& inner = atom.right.constant();
      if (atom.kind == Kind::Divide &&
          term.coefficient == 1) {  // (x/c + y) / d = (x + y*c) / (c*d)
        const Index others = plain_sum(rest, of(term) * -1);
        return multiple + plain_sum(atom.left, others * inner) / (inner * divisor);
      }
      if (atom.kind == Kind::Modulo && rest == of({term.atom, 1}) &&
          exact_quotient(inner, divisor)) {
        return multiple + atom.left / divisor % (inner / divisor);
      }
    }
    const auto [low, high] = rest.range();
    return plain_sum(multiple,
                     of(Kind::Divide, rest, Index(divisor), {low / divisor, high / divisor}));
  }

  static Index modulo(const Index& index, const Dim& divisor) {
    Index rest = split(index, divisor).rest;
    if (lies_below(rest, divisor)) {
      return rest;
    }
    if (const auto found = split_by_factor(rest, divisor)) {
      const auto& [factor, parts] = *found;
      return plain_sum(parts.multiple % (divisor / factor) * factor, parts.rest);
    }
    for (const Index::Term& term : rest.terms_) {  // an inner modulo by a multiple changes nothing
      if (term.atom->kind == Kind::Modulo &&
          exact_quotient(term.coefficient * term.atom->right.constant(), divisor)) {
        return plain_sum(plain_sum(rest, of(term) * -1), term.atom->left * term.coefficient) %
               divisor;
      }
    }
    return of(Kind::Modulo, rest, Index(divisor), {0, divisor - 1});
  }

  /// max(a, b) is -min(-a, -b), but keeps an atom of its own so that it reads as written.
  static Index extreme(Kind kind, const Index& a, const Index& b) {
    const bool least = kind == Kind::Min;
    const Range difference = (a - b).range();
    if (provably_at_most(difference.high, 0) || provably_at_most(0, difference.low)) {
      return provably_at_most(difference.high, 0) == least ? a : b;
    }
    const Range x = a.range();
    const Range y = b.range();
    // Either operand's bound holds for the top of a min and the bottom of a max.
    const Range range =
        least ? Range{min(x.low, y.low), provably_at_most(x.high, y.high) ? x.high : y.high}
              : Range{provably_at_most(x.low, y.low) ? y.low : x.low, max(x.high, y.high)};
    return of(kind, std::min(a, b), std::max(a, b), range);
  }
};

Index Index::variable(int id, const Range& range) {
  if (range.low == range.high && id < kFirstLoaded) {
    return Index(range.low);
  }
  const AxisSet axes = bit(std::min(id, kFirstLoaded));
  return Simplifier::of({std::make_shared<Atom>(Atom{Kind::Variable, id, {}, {}, range, axes}), 1});
}

bool Index::is_affine() const {
  return std::ranges::all_of(terms_, [](const Term& t) { return t.atom->kind == Kind::Variable; });
}

Range Index::range() const {
  Range range{constant_, constant_};
  for (const auto& [atom, coefficient] : terms_) {
    Dim low = coefficient * atom->range.low;
    Dim high = coefficient * atom->range.high;
    if (provably_at_most(coefficient, 0)) {
      std::swap(low, high);
    } else if (!provably_at_most(0, coefficient)) {
      std::tie(low, high) = std::pair(min(low, high), max(low, high));
    }
    range += {std::move(low), std::move(high)};
  }
  return range;
}

AxisSet Index::axes() const {
  AxisSet axes = 0;
  for (const Term& term : terms_) {
    axes |= term.atom->axes;
  }
  return axes;
}

int Index::size() const {
  int size = 0;
  for (const Term& term : terms_) {
    size += term.atom->size;
  }
  return size;
}

size_t Index::hash() const {
  size_t hash = constant_.is_constant() ? constant_.value() : 0;
  for (const Term& term : terms_) {
    hash = hash * 1000003 + term.atom->axes + term.atom->variable;
  }
  return hash;
}

std::optional<Dim> Index::stride(int axis) const {
  Dim stride = 0;
  for (const auto& [atom, coefficient] : terms_) {
    if (has(atom->axes, axis)) {
      if (atom->kind != Kind::Variable) {
        return std::nullopt;
      }
      stride = coefficient;
    }
  }
  return stride;
}

Index Index::substitute(const Replacement& replacement) const {
  Index sum(constant_);
  for (const auto& [atom, coefficient] : terms_) {
    const Index replaced = atom->kind == Kind::Variable
                               ? replacement(*atom).value_or(Simplifier::of({atom, 1}))
                               : rebuild(atom->kind, atom->left.substitute(replacement),
                                         atom->right.substitute(replacement));
    sum = Simplifier::plain_sum(sum, replaced * coefficient);
  }
  return Simplifier::join_digits(sum);
}

Index Index::substitute(const std::string& symbol, const Dim& value) const {
  const auto in = [&](const Dim& dim) { return graph::substitute(dim, symbol, value); };
  Index sum(in(constant_));
  for (const auto& [atom, coefficient] : terms_) {
    const Index replaced =
        atom->kind == Kind::Variable
            ? variable(atom->variable, {in(atom->range.low), in(atom->range.high)})
            : rebuild(atom->kind, atom->left.substitute(symbol, value),
                      atom->right.substitute(symbol, value));
    sum = sum + replaced * in(coefficient);
  }
  return sum;
}

void Index::for_each_atom(const std::function<void(const Atom&)>& visit) const {
  for (const Term& term : terms_) {
    visit(*term.atom);
    term.atom->left.for_each_atom(visit);
    term.atom->right.for_each_atom(visit);
  }
}

Index operator+(const Index& a, const Index& b) {
  return Simplifier::join_digits(Simplifier::plain_sum(a, b));
}

Index operator*(const Index& a, const Dim& factor) {
  if (factor == 0) {
    return {};
  }
  Index product = a;
  product.constant_ *= factor;
  for (Index::Term& term : product.terms_) {
    term.coefficient *= factor;
  }
  return product;
}

Index operator/(const Index& a, const Dim& divisor) { return Simplifier::divide(a, divisor); }
Index operator%(const Index& a, const Dim& divisor) { return Simplifier::modulo(a, divisor); }
Index min(const Index& a, const Index& b) { return Simplifier::extreme(Kind::Min, a, b); }
Index max(const Index& a, const Index& b) { return Simplifier::extreme(Kind::Max, a, b); }

std::strong_ordering operator<=>(const Index& a, const Index& b) {
  const auto order = std::lexicographical_compare_three_way(
      a.terms_.begin(), a.terms_.end(), b.terms_.begin(), b.terms_.end(),
      [](const Index::Term& x, const Index::Term& y) {
        const std::strong_ordering atoms = compare(*x.atom, *y.atom);
        return atoms != 0 ? atoms : graph::structural_order(x.coefficient, y.coefficient);
      });
  return order != 0 ? order : graph::structural_order(a.constant_, b.constant_);
}

std::string to_string(const Index& index) {
  const auto grouped = [](const std::string& text) {
    return text.find_first_of(" *") == std::string::npos ? text : '(' + text + ')';
  };
  std::vector<std::string> parts;
  for (const auto& [atom, coefficient] : index.terms()) {
    std::string text;
    if (atom->kind == Kind::Variable) {
      text = atom->variable < kFirstLoaded ? fmt::format("i{}", atom->variable)
                                           : fmt::format("e{}", atom->variable - kFirstLoaded);
    } else if (atom->kind == Kind::Min || atom->kind == Kind::Max) {
      text = fmt::format("{}({}, {})", atom->kind == Kind::Min ? "min" : "max",
                         to_string(atom->left), to_string(atom->right));
    } else {
      text = fmt::format("{} {} {}", grouped(to_string(atom->left)),
                         atom->kind == Kind::Divide ? '/' : '%', grouped(to_string(atom->right)));
    }
    parts.push_back(coefficient == 1 ? text
                                     : grouped(text) + '*' + grouped(to_string(coefficient)));
  }
  if (index.constant() != 0 || parts.empty()) {
    parts.push_back(to_string(index.constant()));
  }
  return fmt::format("{}", fmt::join(parts, " + "));
}

}  // namespace frit::schedule
