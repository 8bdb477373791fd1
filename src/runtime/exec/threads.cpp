#include "runtime/exec/threads.h"

#include <oneapi/tbb/global_control.h>
#include <oneapi/tbb/info.h>
#include <oneapi/tbb/parallel_for.h>
#include <oneapi/tbb/task_arena.h>

#include <atomic>
#include <map>
#include <thread>

#include "runtime/support/locks.h"
#include "runtime/support/settings.h"

namespace frit::runtime {
namespace {

class TbbArenas {
 public:
  tbb::task_arena& with_threads(int threads) {
    const auto lock = acquire(Lock::Threads);
    if (threads > most_threads_) {
      limit_ = std::make_unique<tbb::global_control>(tbb::global_control::max_allowed_parallelism,
                                                     threads);
      most_threads_ = threads;
    }
    return arenas_.try_emplace(threads, threads).first->second;
  }

 private:
  std::map<int, tbb::task_arena> arenas_;
  /// TBB starts no more threads than there are CPUs, unless this raises its limit.
  std::unique_ptr<tbb::global_control> limit_;
  int most_threads_ = tbb::info::default_concurrency();
};

void tbb_parallel_for(int count, const std::function<void(int)>& body) {
  static auto* const arenas = new TbbArenas;
  // All counts share an arena, since threads are slow to move from one to another.
  arenas->with_threads(std::max(count, current_options().threads)).execute([&] {
    // While one member of a mesh waits for its helpers, it must not take up another's whole
    // program.
    tbb::this_task_arena::isolate(
        [&] { tbb::parallel_for(0, count, body, tbb::simple_partitioner()); });
  });
}

/// ThreadSanitizer cannot see how TBB's library orders its threads, and would report races.
#if defined(__SANITIZE_THREAD__)
constexpr bool kIsThreadSanitized = true;
#else
constexpr bool kIsThreadSanitized = false;
#endif

void plain_parallel_for(int count, const std::function<void(int)>& body) {
  std::vector<std::jthread> threads;
  for (int number = 1; number < count; ++number) {
    threads.emplace_back(std::cref(body), number);
  }
  body(0);
}

std::shared_ptr<const ParallelFor>& replacement() {
  static auto* const instance = new std::shared_ptr<const ParallelFor>;
  return *instance;
}

std::shared_ptr<const ParallelFor> current_replacement() {
  const auto lock = acquire(Lock::Threads);
  return replacement();
}

}  // namespace

void run_on_threads(int count, const std::function<void(int)>& body) {
  // A forked child has none of its parent's threads, and a pool that waits for them hangs.
  if (count <= 1 || is_forked_child()) {
    body(0);
    return;
  }
  try {
    if (const auto parallel_for = current_replacement()) {
      (*parallel_for)(count, body);
    } else if (kIsThreadSanitized) {
      plain_parallel_for(count, body);
    } else {
      tbb_parallel_for(count, body);
    }
  } catch (const std::exception&) {
    // Work that overwrites its inputs cannot be abandoned halfway, and needs no threads to finish.
    body(0);
  }
}

void for_each_index(size_t count, int threads, const std::function<void(size_t)>& body) {
  std::vector<std::exception_ptr> errors(count);
  std::atomic<size_t> next = 0;
  run_on_threads(static_cast<int>(std::min<size_t>(count, threads)), [&](int /*thread*/) {
    for (size_t index = next++; index < count; index = next++) {
      try {
        body(index);
      } catch (...) {
        errors[index] = std::current_exception();
      }
    }
  });
  for (const std::exception_ptr& error : errors) {
    if (error) {
      std::rethrow_exception(error);
    }
  }
}

void replace_parallel_for(ParallelFor parallel_for) {
  auto next = parallel_for ? std::make_shared<const ParallelFor>(std::move(parallel_for)) : nullptr;
  const auto lock = acquire(Lock::Threads);
  replacement().swap(next);
}

}  // namespace frit::runtime
