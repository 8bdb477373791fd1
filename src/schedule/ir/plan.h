/// The buffer plan: which memory holds each value that is not elided.
#pragma once

#include <cstdint>
#include <vector>

#include "schedule/ir/body.h"

namespace frit::schedule {

inline constexpr int64_t kAlignment = 64;

/// The memory in which each thread that runs a cluster keeps its tiles.
struct Scratch {
  /// Up to this size it lies on the thread's own stack, where it is in cache already.
  static constexpr int64_t kMostOnStack = 64 << 10;
  /// For one worker, and a multiple of kAlignment.
  Dim bytes = 0;
  /// Worker w has the bytes from `arena_offset` + w * `bytes`. It is kAbsent for the stack.
  Dim arena_offset = kAbsent;
};

/// One piece of memory, and the values that occupy it one after another.
struct Slot {
  /// None if its one value has moved to a donated input.
  std::vector<int> values;
  /// It is a temporary, in the arena, unless it is an input or an output. It may be both.
  int input = kAbsent;
  int output = kAbsent;
  Dim bytes = 0;
  Dim arena_offset = kAbsent;
  /// Computed from constants, it is kept between runs as a further input, after the graph's.
  bool is_folded = false;
  /// The first and the last cluster that touch it.
  int first = kAbsent;
  int last = kAbsent;

  bool is_temporary() const { return input == kAbsent && output == kAbsent; }
};

struct BufferPlan {
  std::vector<Slot> slots;
  /// For each value, its slot or kAbsent.
  std::vector<int> slot_of;
  /// For each cluster.
  std::vector<Scratch> scratch;
  Dim arena_bytes = 0;
  /// The peak of live bytes, which no placement can go below.
  Dim lower_bound = 0;
};

}  // namespace frit::schedule
