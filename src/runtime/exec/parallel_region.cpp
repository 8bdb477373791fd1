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

  void run(const Step& step, int64_t first_task, int64_t end_task) {
    const schedule::Scratch& scratch = step.scratch;
    std::byte* memory =
        scratch.arena_offset == schedule::kAbsent
            ? stack_.data()
            : frame_.arena + scratch.arena_offset.value() + id_ * scratch.bytes.value();
    step.code.function(frame_.arguments + step.first_binding, memory, first_task, end_task);
  }

 private:
  const Frame& frame_;
  int id_;
  alignas(schedule::kAlignment) std::array<std::byte, schedule::Scratch::kMostOnStack> stack_;
};

/// Tasks are numbered on from one step to the next, so counters only grow and need no resetting.
class Team {
 public:
  Team(std::span<const Step> steps, const Frame& frame, int workers)
      : steps_(steps), frame_(frame), cursors_(workers, &memory_) {}

  /// Ids go by arrival, so the first thread may take part in every step and can finish alone. Its
  /// own share goes by its `number` in the pool, which is the same in each run, and so finds its
  /// data in its own caches.
  void work(int number) {
    const int id = arrived_.value++;
    Worker worker(frame_, id < std::ssize(cursors_) ? id : 0);
    int64_t base = 0;
    for (const Step& step : steps_) {
      if (worker.id() < step.workers) {
        wait_until_finished(base);
        take_part(worker, number, step, base);
      }
      base += step.tasks;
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

  void take_part(Worker& worker, int number, const Step& step, int64_t base) {
    for (int turn = 0; turn < step.workers; ++turn) {
      const int64_t done = drain_share(worker, step, base, (number + turn) % step.workers);
      if (done != 0 &&
          finished_.value.fetch_add(done, std::memory_order_release) + done == base + step.tasks) {
        return;
      }
    }
  }

  /// Returns how many tasks this worker ran.
  int64_t drain_share(Worker& worker, const Step& step, int64_t base, int share) {
    const int64_t begin = step.tasks * share / step.workers;
    const int64_t end = step.tasks * (share + 1) / step.workers;
    const int64_t least = step.workers == 1 ? end : (end - begin - 1) / kFinestClaim + 1;
    std::atomic<int64_t>& cursor = cursors_[share].value;
    int64_t done = 0;
    for (int64_t seen = cursor.load(std::memory_order_relaxed); seen < base + end;) {
      const int64_t first = std::max(seen - base, begin);
      const int64_t next = std::min(end, first + std::max(least, (end - first) / 2));
      if (cursor.compare_exchange_weak(seen, base + next, std::memory_order_relaxed)) {
        worker.run(step, first, next);
        done += next - first;
        seen = base + next;
      }
    }
    return done;
  }

  Counter<int> arrived_;
  Counter<int64_t> finished_;
  std::span<const Step> steps_;
  const Frame& frame_;
  StackMemory<4096> memory_;
  /// For each share, the first task that no one has claimed.
  std::pmr::vector<Counter<int64_t>> cursors_;
};

void run_alone(std::span<const Step> steps, const Frame& frame) {
  Worker worker(frame, 0);
  for (const Step& step : steps) {
    worker.run(step, 0, step.tasks);
  }
}

}  // namespace

void run_steps(std::span<const Step> steps, const Frame& frame) {
  const auto is_parallel = [](const Step& step) { return step.workers > 1; };
  const auto first = std::ranges::find_if(steps, is_parallel);
  run_alone({steps.begin(), first}, frame);
  if (first == steps.end()) {
    return;
  }
  const auto end = std::find_if(steps.rbegin(), steps.rend(), is_parallel).base();
  const int workers = std::ranges::max_element(first, end, {}, &Step::workers)->workers;
  Team team({first, end}, frame, workers);
  run_on_threads(workers, [&team](int number) { team.work(number); });
  run_alone({end, steps.end()}, frame);
}

}  // namespace frit::runtime
