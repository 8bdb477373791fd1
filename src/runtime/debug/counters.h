#pragma once

#include <atomic>
#include <cstdint>

namespace frit::runtime {

/// What `frit::stats` reports.
struct Counters {
  std::atomic<int64_t> kernels_compiled;
  std::atomic<int64_t> kernels_launched;
  std::atomic<int64_t> compile_nanoseconds;
  std::atomic<int64_t> arena_bytes;
  std::atomic<int64_t> arena_lower_bound;
  std::atomic<int64_t> collectives;
  std::atomic<int64_t> collective_bytes;
};

inline constinit Counters counters;

}  // namespace frit::runtime
