/// Decisions about sizes that may be symbolic. `==` on Dims asks whether two are equal for all
/// values, so it may pick a shortcut, and `!=` must never pick a branch that needs them to differ.
#pragma once

#include <algorithm>

#include "api/tensor/handle.h"
#include "graph/ir/build.h"
#include "graph/ir/fail.h"
#include "graph/symbolic/symbolic.h"

namespace frit::api {

/// Whether a < b for all values of the symbols.
inline bool surely_less(const Dim& a, const Dim& b) {
  return a.is_constant() && b.is_constant() ? a < b : provably_at_most(a + 1, b);
}

/// Whether axes that must be equally long can be paired by a primitive, which each run then checks.
/// A symbol and a 1 cannot, as the primitive would stretch the 1.
inline bool can_pair(const Dim& a, const Dim& b) {
  return a == b || (a != 1 && b != 1 && graph::may_equal(a, b));
}
inline bool can_pair_all(const Shape& a, const Shape& b) {
  return std::ranges::equal(a, b, can_pair);
}

/// x, provided that a <= b. It fails at once where the sizes rule that out, and where it depends on
/// their symbols, each run that reads the result checks it.
template <typename... Arguments>
[[nodiscard]] Tensor provided_at_most(const Tensor& x, const Dim& a, const Dim& b,
                                      fmt::format_string<Arguments...> complaint,
                                      Arguments&&... arguments) {
  if (provably_at_most(a, b)) {
    return x;
  }
  const std::string message = fmt::format(complaint, std::forward<Arguments>(arguments)...);
  if (surely_less(b, a)) {
    throw Error(message);
  }
  return wrap(graph::require_not_negative(node_of(x), b - a, message));
}

}  // namespace frit::api
