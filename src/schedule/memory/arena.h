#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "frit/dim.h"

namespace frit::schedule {

/// Memory that is in use from step `first` to step `last`.
struct Lifetime {
  Dim bytes = 0;
  int first = 0;
  int last = 0;
};

struct ArenaLayout {
  std::vector<Dim> offsets;
  Dim bytes = 0;
  /// The peak of live bytes.
  Dim lower_bound = 0;
};

/// Gives each piece an aligned offset, mostly largest first. Pieces that are never live together
/// may share bytes. A total that overflows throws.
///
///   a: 4 KiB, steps 0-1        a at 0
///   b: 2 KiB, steps 1-2   ->   b at 4 KiB
///   c: 4 KiB, steps 2-3        c at 0
///
/// Symbolic pieces keep the order that typical sizes give them, and each starts where the highest
/// of those below it ends: with 4*S bytes for a and 4*T for c, b is at max(4*S, 4*T), rounded up.
ArenaLayout assign_offsets(std::span<const Lifetime> pieces);

}  // namespace frit::schedule
