#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

namespace frit::simulator {

inline constexpr int kWarpThreads = 32;
inline constexpr int kMostThreads = 1024;
inline constexpr int kSharedMemoryBytes = 227 * 1024;

/// Runs one thread of a kernel, given a word for each parameter.
using ThreadFunction = void (*)(const uint64_t* arguments);

struct Grid {
  ThreadFunction function = nullptr;
  std::vector<uint64_t> arguments;
  /// The allocations that the arguments point into. The kernel may touch no others.
  std::vector<std::span<std::byte>> memory;
  unsigned blocks = 0;
  unsigned threads = 0;
  size_t shared_bytes = 0;
  /// Chooses the order of blocks and threads.
  uint64_t seed = 0;
  bool counts_bank_conflicts = false;
};

/// Runs the blocks one after the other, and each block's threads as fibers. Throws a Fault for an
/// access that is misaligned or out of bounds, a race in shared memory, and a barrier or a shuffle
/// that some threads miss. One grid runs at a time. Returns the bank conflicts.
int64_t run_grid(const Grid& grid);

}  // namespace frit::simulator
