// Dims as text.

#include <algorithm>
#include <ostream>

#include "graph/ir/fail.h"
#include "graph/symbolic/polynomial.h"

namespace frit {
namespace {

using graph::Factor;
using graph::Symbol;
using graph::Terms;
using FactorPrinter = std::function<std::string(const Factor&)>;

/// Symbols that are nested deeper are left out, since shared parts can double the text each time.
constexpr int kDeepest = 6;
/// A shorter definition is written out wherever it is used.
constexpr size_t kLongestInline = 16;

std::string print_sum(const Dim& dim, const FactorPrinter& print) {
  std::vector<graph::Term> terms(Terms::of(dim).begin(), Terms::of(dim).end());
  if (Terms::constant_of(dim) != 0 || terms.empty()) {
    terms.push_back({{}, Terms::constant_of(dim)});
  }
  std::ranges::stable_partition(terms, [](const auto& term) { return term.coefficient > 0; });
  std::string text;
  for (const auto& [factors, coefficient] : terms) {
    const bool is_negative = coefficient < 0;
    const std::string magnitude = fmt::to_string(coefficient).substr(is_negative ? 1 : 0);
    std::vector<std::string> parts;
    if (magnitude != "1" || factors.empty()) {
      parts.push_back(magnitude);
    }
    const bool is_alone = parts.empty() && factors.size() == 1 && !(is_negative && text.empty());
    for (const Factor& factor : factors) {
      const std::string part = print(factor);
      const bool is_compound =
          factor->kind == Symbol::Kind::Group
              ? part.find(' ') != std::string::npos && !(is_alone && !is_negative)
              : factor->kind == Symbol::Kind::Quotient && part.find('/') != std::string::npos &&
                    !is_alone;
      parts.push_back(is_compound ? '(' + part + ')' : part);
    }
    const char* sign = text.empty() ? (is_negative ? "-" : "") : (is_negative ? " - " : " + ");
    text += fmt::format("{}{}", sign, fmt::join(parts, "*"));
  }
  return text;
}

std::string print_symbol(const Symbol& symbol, const FactorPrinter& print) {
  if (symbol.kind == Symbol::Kind::Named) {
    return symbol.name;
  }
  std::string left = print_sum(symbol.left, print);
  if (symbol.kind == Symbol::Kind::Group) {
    return left;
  }
  const std::string right = print_sum(symbol.right, print);
  if (symbol.kind != Symbol::Kind::Quotient) {
    return fmt::format("{}({}, {})", symbol.kind == Symbol::Kind::Min ? "min" : "max", left, right);
  }
  const auto grouped = [](const std::string& text) {
    return text.find_first_of(" */") == std::string::npos ? text : '(' + text + ')';
  };
  return grouped(left) + '/' + grouped(right);
}

FactorPrinter printer_to(int depth) {
  return [depth](const Factor& factor) {
    return depth == 0 && factor->kind != Symbol::Kind::Named
               ? "..."
               : print_symbol(*factor.symbol, printer_to(depth - 1));
  };
}

}  // namespace

std::string to_string(const Dim& dim) {
  return dim.is_constant() ? fmt::to_string(dim.value()) : print_sum(dim, printer_to(kDeepest));
}

std::string to_string(const Shape& shape) {
  return fmt::format("[{}]", fmt::join(shape.begin(), shape.end(), ", "));
}

std::ostream& operator<<(std::ostream& stream, const Dim& dim) { return stream << to_string(dim); }
std::ostream& operator<<(std::ostream& stream, const Shape& shape) {
  return stream << to_string(shape);
}

std::string graph::Abbreviations::operator()(const Dim& dim) {
  const FactorPrinter print = [&](const Factor& factor) {
    if (!known_.contains(factor->fingerprint)) {
      std::string text = print_symbol(*factor.symbol, print);
      if (factor->kind != Symbol::Kind::Named && text.size() > kLongestInline) {
        const std::string name = fmt::format("{}{}", prefix_, definitions_.size());
        definitions_.push_back(fmt::format("{} = {}", name, text));
        text = name;
      }
      known_.emplace(factor->fingerprint, std::move(text));
    }
    return known_.at(factor->fingerprint);
  };
  return print_sum(dim, print);
}

}  // namespace frit
