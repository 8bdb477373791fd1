#include "runtime/exec/parallel_region.h"

#include <algorithm>
#include <array>
#include <atomic>
#include <chrono>
#include <thread>

#include "runtime/exec/threads.h"
#include "runtime/memory/stack_memory.h"

namespace frit::runtime {
namespace {

/// A claim takes half of what is left of a share, and at least this part of the whole share.
/// Finer claims balance better, and each costs a call of the kernel.
constexpr int64_t kFinestClaim = 16;
/// Some tens of microseconds, which covers the usual imbalance at the end of a kernel.
constexpr int kSpinsBeforeYielding = 1000;
/// Some milliseconds. Past that a late wake-up costs little, and spinning wastes a core.
constexpr int kSpinsBeforeSleeping = 20'000;
constexpr std::chrono::microseconds kNap{50};

void relax() {
#if defined(__x86_64__)
  __builtin_ia32_pause();
#elif defined(__aarch64__)
  asm volatile("yield");
#endif
}

/// Calls kernels for one thread, and holds the scratch that lies on its stack.
class Worker {
 public:
  Worker(const Frame& frame, int id) : frame_(frame), id_(id) {}

  int id() const { return id_; }

  void run(const Launch& launch, int64_t first_task, int64_t end_task) {
    const schedule::Scratch& scratch = launch.scratch;
    std::byte* memory =
        scratch.arena_offset == schedule::kAbsent
            ? stack_.data()
            : frame_.arena + scratch.arena_offset.value() + id_ * scratch.bytes.value();
    launch.code.function(frame_.arguments + launch.first_binding, memory, first_task, end_task);
  }

 private:
  const Frame& frame_;
  int id_;
  alignas(schedule::kAlignment) std::array<std::byte, schedule::Scratch::kMostOnStack> stack_;
};

/// Tasks are numbered on from one launch to the next, so counters only grow and need no resetting.
class ParallelRegion {
 public:
  ParallelRegion(std::span<const Launch> launches, const Frame& frame, int workers)
      : launches_(launches), frame_(frame), cursors_(workers, &memory_) {}

  /// Ids go by arrival, so the first thread may take part in every launch and can finish alone. Its
  /// own share goes by its `number` in the pool, which is the same in each run, and so finds its
  /// data in its own caches.
  void work(int number) {
    const int id = arrived_.value++;
    Worker worker(frame_, id < std::ssize(cursors_) ? id : 0);
    int64_t base = 0;
    for (const Launch& launch : launches_) {
      if (worker.id() < launch.workers) {
        wait_until_finished(base);
        take_part(worker, number, launch, base);
      }
      base += launch.tasks;
    }
  }

 private:
  /// Two cache lines, since processors fetch them in pairs.
  template <typename T>
  struct alignas(128) Counter {
    std::atomic<T> value = 0;
  };

  bool has_finished(int64_t tasks) const {
    return finished_.value.load(std::memory_order_acquire) >= tasks;
  }

  void wait_until_finished(int64_t tasks) const {
    for (int spins = 0; !has_finished(tasks); spins = std::min(spins + 1, kSpinsBeforeSleeping)) {
      if (spins < kSpinsBeforeYielding) {
        relax();
      } else if (spins < kSpinsBeforeSleeping) {
        std::this_thread::yield();
      } else {
        std::this_thread::sleep_for(kNap);
      }
    }
  }

  void take_part(Worker& worker, int number, const Launch& launch, int64_t base) {
    for (int turn = 0; turn < launch.workers; ++turn) {
      const int64_t done = drain_share(worker, launch, base, (number + turn) % launch.workers);
      if (done != 0 && finished_.value.fetch_add(done, std::memory_order_release) + done ==
                           base + launch.tasks) {
        return;
      }
    }
  }

  /// Returns how many tasks this worker ran.
  int64_t drain_share(Worker& worker, const Launch& launch, int64_t base, int share) {
    const int64_t begin = launch.tasks * share / launch.workers;
    const int64_t end = launch.tasks * (share + 1) / launch.workers;
    const int64_t least = launch.workers == 1 ? end : (end - begin - 1) / kFinestClaim + 1;
    std::atomic<int64_t>& cursor = cursors_[share].value;
    int64_t done = 0;
    for (int64_t seen = cursor.load(std::memory_order_relaxed); seen < base + end;) {
      const int64_t first = std::max(seen - base, begin);
      const int64_t next = std::min(end, first + std::max(least, (end - first) / 2));
      if (cursor.compare_exchange_weak(seen, base + next, std::memory_order_relaxed)) {
        worker.run(launch, first, next);
        done += next - first;
        seen = base + next;
      }
    }
    return done;
  }

  Counter<int> arrived_;
  Counter<int64_t> finished_;
  std::span<const Launch> launches_;
  const Frame& frame_;
  StackMemory<4096> memory_;
  /// For each share, the first task that no one has claimed.
  std::pmr::vector<Counter<int64_t>> cursors_;
};

void run_alone(std::span<const Launch> launches, const Frame& frame) {
  Worker worker(frame, 0);
  for (const Launch& launch : launches) {
    worker.run(launch, 0, launch.tasks);
  }
}

}  // namespace

void run_launches(std::span<const Launch> launches, const Frame& frame) {
  const auto is_parallel = [](const Launch& launch) { return launch.workers > 1; };
  const auto first = std::ranges::find_if(launches, is_parallel);
  run_alone({launches.begin(), first}, frame);
  if (first == launches.end()) {
    return;
  }
  const auto end = std::find_if(launches.rbegin(), launches.rend(), is_parallel).base();
  const int workers = std::ranges::max_element(first, end, {}, &Launch::workers)->workers;
  ParallelRegion region({first, end}, frame, workers);
  run_on_threads(workers, [&region](int number) { region.work(number); });
  run_alone({end, launches.end()}, frame);
}

}  // namespace frit::runtime
