/// The one parallel-for behind all of frit's threads.
#pragma once

#include <functional>

#include "frit/runtime.h"

namespace frit::runtime {

/// Calls `body` `count` times, at the same time as far as threads allow. Calls may just as well
/// come one after another, so each must finish all the work that the others have not begun.
/// `body` does not throw.
void run_on_threads(int count, const std::function<void()>& body);

/// An empty function goes back to TBB.
void replace_parallel_for(ParallelFor parallel_for);

}  // namespace frit::runtime
