#pragma once

#include <cstddef>
#include <cstdint>
#include <unordered_set>
#include <vector>

namespace frit::simulator {

/// Finds a byte of shared memory that one thread writes and another uses with no barrier between,
/// whichever of the two happens to run first. Threads that all store the same value do not race.
///
///   thread 0 writes, thread 1 reads             a race
///   thread 0 writes, barrier, thread 1 reads    none
class RaceDetector {
 public:
  static constexpr int kNobody = -1;

  explicit RaceDetector(size_t bytes) : uses_(bytes) {}

  void pass_barrier();
  /// Both return a thread that the access races with, or kNobody.
  int read(int thread, size_t byte);
  int write(int thread, size_t byte, bool changes);

 private:
  /// What has happened to a byte since the last barrier. Two readers are enough to name one that is
  /// not a given writer.
  struct Use {
    uint64_t interval = 0;
    int16_t writer = kNobody;
    int16_t reader = kNobody;
    int16_t other_reader = kNobody;
  };

  Use& use_of(size_t byte);

  std::vector<Use> uses_;
  /// The pairs of a byte and a thread that stored what its writer had stored.
  std::unordered_set<uint64_t> repeats_;
  uint64_t interval_ = 1;
};

}  // namespace frit::simulator
