/// Explains how a list of sizes varies from one sighting to the next, with few symbols.
///
///   12   5   64  320   6        12   s0   64   64*s0   s0 + 1
///   12   6   64  384   7   ->
///   12   9   64  576  10
///
/// A pattern is a guess, since a relation may have held by chance. `solve` checks every place.
#pragma once

#include <cstdint>
#include <memory_resource>
#include <span>
#include <vector>

#include "frit/dim.h"

namespace frit::runtime {

using Sighting = std::vector<int64_t>;

class SizePattern {
 public:
  /// The sightings are equally long, and each starts with a 1. A place that varies keeps its sign,
  /// and is never 0, 1 or -1. More sightings only ever refute relations, so refitting converges.
  explicit SizePattern(std::span<const Sighting> sightings);

  const std::vector<Dim>& symbols() const { return symbols_; }
  /// What stands at each place.
  const std::vector<Dim>& sizes() const { return sizes_; }

  /// Whether the sizes follow the pattern. If so, `values` gets the value of each symbol.
  bool solve(std::span<const int64_t> sizes, std::pmr::vector<int64_t>& values) const;

  /// scale * sizes[left] * sizes[right] + sizes[addend] + offset. Place 0, which holds 1, fills in
  /// for what a rule has no use for.
  struct Rule {
    int64_t scale = 0;
    int left = 0;
    int right = 0;
    int addend = 0;
    int64_t offset = -1;
  };

 private:
  std::vector<Rule> rules_;
  /// The place of each symbol.
  std::vector<int> free_places_;
  std::vector<Dim> symbols_;
  std::vector<Dim> sizes_;
};

}  // namespace frit::runtime
