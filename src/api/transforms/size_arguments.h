/// The Dim arguments of a compiled function, which are symbols in its trace.
#pragma once

#include <functional>
#include <optional>
#include <span>

#include "frit/dim.h"
#include "graph/symbolic/evaluator.h"

namespace frit::api {

/// Other values are traced as numbers: 0, as for a dynamic axis, those that count from the end, and
/// those that stand for "no limit", on which symbolic arithmetic would overflow.
bool may_be_symbol(const Dim& size);
Dim argument_symbol(size_t index);

/// What a trace has assumed of those symbols. `==` calls two different expressions unequal, so the
/// trace stands for the function only in calls where they are.
///
///   n % 2 == 0 ? f(x) : g(x)   ->   g(x), provided that n % 2 is not 0
class InequalityGuards {
 public:
  InequalityGuards() = default;
  /// Calls `trace`, and keeps its comparisons that hold one of `arguments`, and only `symbols`.
  InequalityGuards(std::span<const Dim> symbols, std::span<const Dim> arguments,
                   const std::function<void()>& trace);

  /// Takes a value for each of the symbols.
  bool hold(std::span<const int64_t> values) const { return !sides_ || all_differ(values); }

 private:
  bool all_differ(std::span<const int64_t> values) const;

  /// The left and the right side of each comparison in turn.
  std::optional<graph::SizeEvaluator> sides_;
};

}  // namespace frit::api
