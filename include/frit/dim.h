#pragma once

#include <compare>
#include <concepts>
#include <cstdint>
#include <initializer_list>
#include <iosfwd>
#include <memory>
#include <string>
#include <vector>

#pragma GCC visibility push(default)
namespace frit {

namespace detail {
struct SymbolicTerms;
}

/// The extent of an axis: a constant, or an expression in size symbols. It converts to and from
/// integers. Arithmetic throws frit::Error on overflow, and division rounds down. Converting a
/// symbolic one throws too, as does ordering two unless they are less, equal or greater for all
/// values of their symbols. `provably_at_most` asks without that.
class Dim {
 public:
  Dim() = default;
  template <std::integral Integer>
  Dim(Integer value) : constant_(static_cast<int64_t>(value)) {}

  bool is_constant() const { return terms_ == nullptr; }
  int64_t value() const { return is_constant() ? constant_ : throw_symbolic(); }
  operator int64_t() const { return value(); }

  Dim& operator+=(const Dim& other);
  Dim& operator-=(const Dim& other);
  Dim& operator*=(const Dim& other);
  Dim& operator/=(const Dim& other);
  Dim& operator%=(const Dim& other);
  Dim operator-() const { return Dim() -= *this; }

  /// Whether the two are the same expression. Two that are not may still be equal in a run.
  bool equals(const Dim& other) const {
    return terms_ == other.terms_ ? constant_ == other.constant_ : equals_symbolic(other);
  }
  std::strong_ordering compare(const Dim& other) const;

 private:
  friend struct detail::SymbolicTerms;
  [[noreturn]] int64_t throw_symbolic() const;
  bool equals_symbolic(const Dim& other) const;
  bool has_terms_of(const Dim& other) const;

  int64_t constant_ = 0;
  std::shared_ptr<const detail::SymbolicTerms> terms_;
};

namespace detail {
template <typename A, typename B>
concept DimOperands = (std::same_as<A, Dim> && (std::same_as<B, Dim> || std::integral<B>)) ||
                      (std::integral<A> && std::same_as<B, Dim>);
Dim least(const Dim& a, const Dim& b);
Dim greatest(const Dim& a, const Dim& b);
}  // namespace detail

/// A size that has no value until a program runs, and then one from `low` to `high`. Symbols with
/// the same name and range are the same.
Dim size_symbol(const std::string& name, int64_t low = 0, int64_t high = INT64_MAX);

/// True if a <= b for every value of the symbols. False means only that this was not proved.
bool provably_at_most(const Dim& a, const Dim& b);

template <typename A, typename B>
  requires detail::DimOperands<A, B>
Dim operator+(const A& a, const B& b) {
  return Dim(a) += b;
}
template <typename A, typename B>
  requires detail::DimOperands<A, B>
Dim operator-(const A& a, const B& b) {
  return Dim(a) -= b;
}
template <typename A, typename B>
  requires detail::DimOperands<A, B>
Dim operator*(const A& a, const B& b) {
  return Dim(a) *= b;
}
template <typename A, typename B>
  requires detail::DimOperands<A, B>
Dim operator/(const A& a, const B& b) {
  return Dim(a) /= b;
}
template <typename A, typename B>
  requires detail::DimOperands<A, B>
Dim operator%(const A& a, const B& b) {
  return Dim(a) %= b;
}
template <typename A, typename B>
  requires detail::DimOperands<A, B>
Dim min(const A& a, const B& b) {
  return detail::least(a, b);
}
template <typename A, typename B>
  requires detail::DimOperands<A, B>
Dim max(const A& a, const B& b) {
  return detail::greatest(a, b);
}
template <typename B>
  requires detail::DimOperands<Dim, B>
bool operator==(const Dim& a, const B& b) {
  return a.equals(b);
}
template <typename B>
  requires detail::DimOperands<Dim, B>
std::strong_ordering operator<=>(const Dim& a, const B& b) {
  return a.compare(b);
}

/// The extents of a tensor's axes, outermost first. `Shape{}` is that of a single number.
class Shape : public std::vector<Dim> {
 public:
  Shape() = default;
  Shape(std::initializer_list<Dim> dims) : std::vector<Dim>(dims) {}
  Shape(std::vector<Dim> dims) : std::vector<Dim>(std::move(dims)) {}
  Shape(const std::vector<int64_t>& dims) : std::vector<Dim>(dims.begin(), dims.end()) {}
  template <std::input_iterator Iterator>
  Shape(Iterator first, Iterator last) : std::vector<Dim>(first, last) {}

  int rank() const { return static_cast<int>(size()); }
  /// The product of the extents.
  Dim numel() const;
};

/// The distance, in elements, from one index of each axis to the next.
using Strides = std::vector<int64_t>;
/// The same, where they may hold size symbols. Strides convert to it.
using SymbolicStrides = Shape;

std::string to_string(const Dim& dim);
/// Such as "[2, 3]".
std::string to_string(const Shape& shape);
std::ostream& operator<<(std::ostream& stream, const Dim& dim);
std::ostream& operator<<(std::ostream& stream, const Shape& shape);

}  // namespace frit
#pragma GCC visibility pop
