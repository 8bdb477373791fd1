/// How threads take turns, in ways that survive `fork`: a child has only the thread that called it,
/// and must not wait for the others, or find their work half done.
#pragma once

#include <atomic>
#include <cstdint>
#include <mutex>

namespace frit::runtime {

/// The process-wide mutexes, for short work. `fork` takes them all. A thread that holds one may
/// take only those listed after it.
enum class Lock : uint8_t {
  Traces,
  Graph,
  Programs,
  Kernels,
  Products,
  Linker,
  Threads,
  Generator,
  Report,
  Pool
};

std::unique_lock<std::mutex> acquire(Lock lock);

/// Makes `fork` on other threads wait while it lives. It is for work that a child could not take
/// over: LLVM holds locks of its own, and a run in place has overwritten some of its input.
///
/// It may nest, and comes before any Lock. Threads that help with the work must not make one, as
/// they would queue behind a `fork` that is waiting for them.
class ForkDelay {
 public:
  ForkDelay();
  ForkDelay(const ForkDelay&) = delete;
  ForkDelay& operator=(const ForkDelay&) = delete;
  ~ForkDelay();
};

/// A mutex that a forked child finds unlocked. It is for work that calls the user's code, which
/// `fork` cannot wait for. It keeps that work from being done twice, and must guard no data.
class Turn {
 public:
  void lock();
  void unlock();

 private:
  /// The generation of the process that holds it, or zero.
  std::atomic<int> holder_ = 0;
};

bool is_forked_child();

}  // namespace frit::runtime
