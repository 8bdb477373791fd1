#pragma once

#include <utility>
#include <vector>

#include "frit/dim.h"

namespace frit::graph {

/// While one lives, it notes the symbolic Dims that `==` calls unequal on this thread. Code that
/// has branched on that answer may be wrong for values which make them equal.
class Comparisons {
 public:
  using Pair = std::pair<Dim, Dim>;

  Comparisons() : outer_(std::exchange(innermost, this)) {}
  Comparisons(const Comparisons&) = delete;
  Comparisons& operator=(const Comparisons&) = delete;
  ~Comparisons() { innermost = outer_; }

  static void note_unequal(const Dim& a, const Dim& b) {
    if (innermost != nullptr) {
      innermost->unequal_.emplace_back(a, b);
    }
  }

  /// A pair may be there many times.
  std::vector<Pair> take() { return std::exchange(unequal_, {}); }

 private:
  static inline thread_local constinit Comparisons* innermost = nullptr;
  Comparisons* outer_;
  std::vector<Pair> unequal_;
};

}  // namespace frit::graph
