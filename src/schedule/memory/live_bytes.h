#pragma once

#include <cmath>
#include <map>
#include <span>
#include <vector>

#include "schedule/ir/cluster.h"
#include "schedule/ir/dependencies.h"

namespace frit::schedule {

/// How much memory the temporaries take as clusters merge. A merge may elide some, but it also
/// moves stages, so that others are written sooner or read later:
///
///   a = x1 * w;  f(a);  b = x2 * w;  f(b)    ->    a, b = x1 * w, x2 * w;  f(a);  f(b)
///
/// Any symbolic size may be the largest in some run, so the values of each are counted apart.
class LiveBytes {
 public:
  LiveBytes(const Dataflow& flow, std::span<const Cluster> clusters);

  /// Takes account of a merge, unless it would raise a peak well above the least that it has been.
  /// Without `may_rise`, it must not even add much to the memory in use around it. `moves` has the
  /// new place of each stage that moves.
  bool admit(const Cluster& merged, const std::map<int, int>& moves, bool may_rise);

 private:
  /// Of the static values in bytes, or of those of one symbolic size as a count.
  struct Profile {
    /// For each place.
    std::vector<double> live;
    /// What a merge may always add.
    double spare = 0;
    double most = INFINITY;
  };
  struct Life {
    int first = kAbsent;
    int last = kAbsent;
    double weight = 0;
    size_t profile = 0;
  };

  void weigh(size_t places);
  std::map<int, Life> lives_after(const Cluster& merged, const std::map<int, int>& moves) const;

  const Dataflow& flow_;
  /// For each stage, the place of its cluster.
  std::vector<int> places_;
  /// For each value that is the first in its memory: its life, and the stages that touch it.
  std::vector<Life> lives_;
  std::vector<std::vector<int>> users_;
  std::vector<Profile> profiles_;
};

}  // namespace frit::schedule
