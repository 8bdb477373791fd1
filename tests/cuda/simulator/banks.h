#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <map>
#include <set>
#include <tuple>

namespace frit::simulator {

/// Counts the extra passes that a block's accesses of shared memory take. It has 32 banks of 4
/// bytes, and serves 128 bytes' worth of a warp's lanes together, in one pass if no bank is asked
/// for two different words.
class BankCounter {
 public:
  /// `site` is the place in the code. Lanes access together what each meets there for the nth time.
  void add(unsigned thread, uintptr_t site, size_t offset, size_t bytes);
  /// For all the accesses since the last call.
  int64_t take_conflicts();

 private:
  std::map<std::pair<unsigned, uintptr_t>, int> visits_;
  /// By the group of lanes, the site and the visit.
  std::map<std::tuple<unsigned, uintptr_t, int>, std::set<size_t>> words_;
};

}  // namespace frit::simulator
