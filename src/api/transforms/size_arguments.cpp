#include "api/transforms/size_arguments.h"

#include <algorithm>

#include "graph/ir/fail.h"
#include "graph/ir/shape.h"
#include "graph/symbolic/comparisons.h"
#include "graph/symbolic/symbolic.h"

namespace frit::api {
namespace {

using Pair = graph::Comparisons::Pair;

std::vector<Pair> unequal_in(const std::function<void()>& trace) {
  std::vector<Pair> pairs;
  {
    graph::Comparisons comparisons;
    trace();
    pairs = comparisons.take();
  }
  std::ranges::sort(pairs, [](const Pair& a, const Pair& b) {
    const std::strong_ordering order = graph::structural_order(a.first, b.first);
    return order != 0 ? order < 0 : graph::structural_order(a.second, b.second) < 0;
  });
  pairs.erase(std::ranges::unique(pairs).begin(), pairs.end());
  return pairs;
}

std::vector<Dim> symbols_in(const Pair& pair) {
  std::vector<Dim> found;
  graph::Substitution([&](const Dim& symbol) { return found.emplace_back(symbol); })(
      Shape{pair.first, pair.second});
  return found;
}

auto is_among(std::span<const Dim> dims) {
  return [dims](const Dim& dim) { return std::ranges::find(dims, dim) != dims.end(); };
}

}  // namespace

bool may_be_symbol(const Dim& size) { return size > 0 && size < graph::kMaxBytes; }

Dim argument_symbol(size_t index) { return size_symbol(fmt::format("dim[{}]", index), 1); }

InequalityGuards::InequalityGuards(std::span<const Dim> symbols, std::span<const Dim> arguments,
                                   const std::function<void()>& trace) {
  if (std::ranges::all_of(arguments, &Dim::is_constant)) {
    trace();
    return;
  }
  std::vector<Dim> sides;
  for (const Pair& pair : unequal_in(trace)) {
    const std::vector<Dim> found = symbols_in(pair);
    if (std::ranges::any_of(found, is_among(arguments)) &&
        std::ranges::all_of(found, is_among(symbols))) {
      sides.insert(sides.end(), {pair.first, pair.second});
    }
  }
  sides_.emplace(symbols, sides);
}

bool InequalityGuards::all_differ(std::span<const int64_t> values) const {
  const std::vector<int64_t> sides = (*sides_)(values);
  for (size_t left = 0; left < sides.size(); left += 2) {
    if (sides[left] == sides[left + 1]) {
      return false;
    }
  }
  return true;
}

}  // namespace frit::api
