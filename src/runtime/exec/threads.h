/// The one parallel-for behind all of frit's threads.
#pragma once

#include <functional>

#include "frit/runtime.h"

namespace frit::runtime {

/// Calls `body` `count` times, at the same time as far as threads allow. Calls may just as well
/// come one after another, so each must finish all the work that the others have not begun.
/// `body` gets the number of its call, and does not throw.
void run_on_threads(int count, const std::function<void(int)>& body);

/// Calls `body` for each index below `count`, in order of their start, on at most `threads`
/// threads. Once all have ended, it throws what the lowest index threw.
void for_each_index(size_t count, int threads, const std::function<void(size_t)>& body);

/// An empty function goes back to TBB.
void replace_parallel_for(ParallelFor parallel_for);

}  // namespace frit::runtime
