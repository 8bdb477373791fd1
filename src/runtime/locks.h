/// The runtime's process-wide mutexes. `fork` takes them all, so a child inherits none locked.
#pragma once

#include <cstdint>
#include <mutex>

namespace frit::runtime {

/// A thread that holds one of these may take only those listed after it.
enum class Lock : uint8_t { Graph, Programs, Kernels, Linker, Threads, Pool };

std::unique_lock<std::mutex> acquire(Lock lock);

bool is_forked_child();

}  // namespace frit::runtime
