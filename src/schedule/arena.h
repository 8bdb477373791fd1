#pragma once

#include <cstdint>
#include <span>
#include <vector>

namespace frit::schedule {

/// Memory that is in use from step `first` to step `last`.
struct Lifetime {
  int64_t bytes = 0;
  int first = 0;
  int last = 0;
};

struct ArenaLayout {
  std::vector<int64_t> offsets;
  int64_t bytes = 0;
  /// The peak of live bytes.
  int64_t lower_bound = 0;
};

/// Gives each piece an aligned offset, largest first. Pieces that are never live together may
/// share bytes. A total that overflows throws.
///
///   a: 4 KiB, steps 0-1        a at 0
///   b: 2 KiB, steps 1-2   ->   b at 4 KiB
///   c: 4 KiB, steps 2-3        c at 0
ArenaLayout assign_offsets(std::span<const Lifetime> pieces);

}  // namespace frit::schedule
