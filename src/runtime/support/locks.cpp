#include "runtime/support/locks.h"

#include <pthread.h>

#include <array>

namespace frit::runtime {
namespace {

/// Each has a cache line to itself.
struct alignas(64) Mutex : std::mutex {};

constinit std::array<Mutex, static_cast<size_t>(Lock::Pool) + 1> mutexes;
/// One more in each forked child.
constinit int generation = 1;

/// A `fork` that waits goes before new delays, or busy threads would put it off for good.
constexpr pthread_rwlock_t kOpenGate = PTHREAD_RWLOCK_WRITER_NONRECURSIVE_INITIALIZER_NP;
constinit pthread_rwlock_t first_gate = kOpenGate;
constinit pthread_rwlock_t* gate = &first_gate;
thread_local constinit int own_delays = 0;

// A thread that forks in a callback of frit's cannot wait, since others may be waiting for it.
void prepare_to_fork() {
  if (own_delays == 0) {
    pthread_rwlock_wrlock(gate);
  }
  for (Mutex& mutex : mutexes) {
    mutex.lock();
  }
}

void unlock_all() {
  for (Mutex& mutex : mutexes) {
    mutex.unlock();
  }
}

void resume_parent() {
  unlock_all();
  if (own_delays == 0) {
    pthread_rwlock_unlock(gate);
  }
}

void enter_child() {
  ++generation;
  unlock_all();
  // The parent's gate is held by, and counts, threads that are not here.
  gate = new pthread_rwlock_t(kOpenGate);
  if (own_delays != 0) {
    pthread_rwlock_rdlock(gate);
  }
}

// Registered on loading, since the host program may start TBB's threads before frit does.
[[maybe_unused]] const int kRegistered =
    pthread_atfork(prepare_to_fork, resume_parent, enter_child);

}  // namespace

std::unique_lock<std::mutex> acquire(Lock lock) {
  return std::unique_lock<std::mutex>(mutexes[static_cast<size_t>(lock)]);
}

ForkDelay::ForkDelay() {
  if (own_delays++ == 0) {
    pthread_rwlock_rdlock(gate);
  }
}

ForkDelay::~ForkDelay() {
  if (--own_delays == 0) {
    pthread_rwlock_unlock(gate);
  }
}

void Turn::lock() {
  while (holder_.exchange(generation) == generation) {
    holder_.wait(generation);
  }
}

void Turn::unlock() {
  holder_ = 0;
  holder_.notify_all();
}

bool is_forked_child() { return generation > 1; }

}  // namespace frit::runtime
