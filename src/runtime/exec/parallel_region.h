/// Shares out the tasks of consecutive kernels among threads, in one parallel region.
///
/// Each worker starts on its own share of a kernel's tasks, so that it meets the memory that it
/// wrote in the kernel before, and then helps with the shares of the others. It waits only for
/// tasks that some thread has begun, never for a thread to arrive.
#pragma once

#include <cstddef>
#include <span>

#include "runtime/compile/program.h"

namespace frit::runtime {

/// The memory of one run.
struct Frame {
  /// One for each of the program's bindings.
  void* const* arguments = nullptr;
  std::byte* arena = nullptr;
};

/// Runs the launches in order, on the calling thread alone unless some launch has several workers.
void run_launches(std::span<const Launch> launches, const Frame& frame);

}  // namespace frit::runtime
