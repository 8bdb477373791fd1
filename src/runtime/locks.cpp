#include "runtime/locks.h"

#include <pthread.h>

#include <array>

namespace frit::runtime {
namespace {

/// Each has a cache line to itself.
struct alignas(64) Mutex : std::mutex {};

constinit std::array<Mutex, static_cast<size_t>(Lock::Pool) + 1> mutexes;
constinit bool forked = false;

void lock_all() {
  for (Mutex& mutex : mutexes) {
    mutex.lock();
  }
}

void unlock_all() {
  for (Mutex& mutex : mutexes) {
    mutex.unlock();
  }
}

void enter_child() {
  forked = true;
  unlock_all();
}

// Registered on loading, since the host program may start TBB's threads before frit does.
[[maybe_unused]] const int kRegistered = pthread_atfork(lock_all, unlock_all, enter_child);

}  // namespace

std::unique_lock<std::mutex> acquire(Lock lock) {
  return std::unique_lock<std::mutex>(mutexes[static_cast<size_t>(lock)]);
}

bool is_forked_child() { return forked; }

}  // namespace frit::runtime
