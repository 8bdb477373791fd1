// Kernels on several threads, and frit used from several threads.

#include <atomic>
#include <thread>

#include <frit/frit.h>

#include "runtime/exec/parallel_region.h"
#include "support/support.h"

namespace frit::test {
namespace {

/// Kernels with many workers, with a serial one between them.
Tensor large_work(const Tensor& x) {
  const Tensor scale = contiguous(cumsum(slice(x[0], 0, 0, 4), 0) + sum(x));
  return softmax(contiguous(transpose(x)) * tanh(scale[3]), -1);
}

void on_threads(int count, const std::function<void(int)>& body) {
  std::vector<std::jthread> threads;
  threads.reserve(count);
  for (int index = 0; index < count; ++index) {
    threads.emplace_back(body, index);
  }
}

void one_by_one_backwards(int count, const std::function<void(int)>& body) {
  while (count-- > 0) {
    body(count);
  }
}

void failing_to_start(int /*unused*/, const std::function<void(int)>& /*unused*/) {
  throw std::runtime_error("no threads");
}

class Threads : public testing::Test {
 protected:
  ~Threads() override { set_parallel_for(nullptr); }

  const ScopedSettings settings{{.threads = 4}};
};

TEST_F(Threads, ResultsDoNotDependOnTheThreadCount) {
  const Tensor x = random_input({512, 520});
  const Tensor expected = large_work(x);
  EXPECT_THAT(expected, MatchesReference());
  for (const int threads : {1, 3}) {
    set_num_threads(threads);
    EXPECT_THAT(large_work(x), IsIdenticalTo(expected)) << threads;
  }
  EXPECT_THAT([] { set_num_threads(0); }, ThrowsError("thread count"));
}

TEST_F(Threads, AHostGetsOneRegionForEachRunAndNoneForSmallWork) {
  if (runtime::is_checking()) {
    GTEST_SKIP() << "FRIT_CHECK gives each kernel a region of its own";
  }
  const Tensor x = random_input({512, 520});
  const Tensor expected = large_work(x);
  eval(expected);
  for (const auto host : {on_threads, one_by_one_backwards, failing_to_start}) {
    int regions = 0;
    set_parallel_for([&](int count, const std::function<void(int)>& body) {
      ++regions;
      host(count, body);
    });
    EXPECT_THAT(large_work(x), IsIdenticalTo(expected));
    EXPECT_THAT(tensor({1, 2}) + 1, HasValues({2, 3}));
    EXPECT_EQ(regions, 1);
  }
}

/// A kernel that counts the runs of each task, and notes one that starts before its turn.
struct Tally {
  static void run(void* const* arguments, void* scratch, int64_t first, int64_t end) {
    auto& tally = *static_cast<Tally*>(arguments[0]);
    if ((tally.previous != nullptr && tally.previous->done != std::ssize(tally.previous->runs)) ||
        scratch >= tally.scratch_end) {
      tally.is_faulty = true;
    }
    for (int64_t task = first; task < end; ++task) {
      ++tally.runs[task];
      std::this_thread::yield();
    }
    tally.done += end - first;
  }

  const Tally* previous = nullptr;
  const void* scratch_end = nullptr;
  std::vector<int> runs;
  std::atomic<int64_t> done = 0;
  std::atomic<bool> is_faulty = false;
};

TEST_F(Threads, EachTaskRunsOnceAfterTheKernelBeforeOnAnAllowedWorker) {
  constexpr int kLaunches = 200;
  constexpr int kScratchBytes = 64;
  std::vector<std::byte> arena(4 * kScratchBytes);
  for (const ParallelFor& host : {ParallelFor(), ParallelFor(on_threads)}) {
    set_parallel_for(host);
    std::vector<Tally> tallies(kLaunches);
    std::vector<void*> arguments;
    std::vector<runtime::Launch> launches;
    for (int index = 0; index < kLaunches; ++index) {
      const int workers = 1 + index * 7 % 4;
      const int tasks = workers + index * 13 % 50;
      tallies[index].previous = index == 0 ? nullptr : &tallies[index - 1];
      tallies[index].scratch_end = arena.data() + workers * kScratchBytes;
      tallies[index].runs.resize(tasks);
      arguments.push_back(&tallies[index]);
      launches.push_back({.code = {Tally::run},
                          .first_binding = index,
                          .tasks = tasks,
                          .workers = workers,
                          .scratch = {kScratchBytes, 0}});
    }
    runtime::run_launches(launches, {arguments.data(), arena.data()});
    for (const Tally& tally : tallies) {
      EXPECT_FALSE(tally.is_faulty);
      EXPECT_THAT(tally.runs, testing::Each(1));
    }
  }
}

TEST_F(Threads, MayEvaluateSharedGraphsAtOnce) {
  constexpr int kLinks = 300;
  std::vector<Tensor> chain{tensor(std::vector<int>(8))};
  for (int link = 1; link < kLinks; ++link) {
    chain.push_back(chain.back() + 1);
  }
  std::atomic<int> wrong = 0;
  on_threads(4, [&](int thread) {
    for (int link = 0; link < kLinks; ++link) {
      const Tensor own = slice_update(chain[link], tensor({thread}), 0, 0);
      eval(chain[link]);
      wrong += sum(own).item<int64_t>() != 7 * link + thread;
    }
  });
  EXPECT_EQ(wrong, 0);
}

TEST_F(Threads, MayShareACompiledFunction) {
  std::atomic<int> traces = 0;
  const auto f = compile([&](const Tensor& x) {
    ++traces;
    return sum(contiguous(x + 1));
  });
  std::atomic<int> wrong = 0;
  on_threads(4, [&](int thread) {
    const Tensor x = tensor(std::vector<int>(1 << 18, thread));
    for (int call = 0; call < 20; ++call) {
      wrong += f(x).item<int64_t>() != (thread + 1) << 18;
    }
  });
  EXPECT_EQ(wrong, 0);
  EXPECT_EQ(traces, 1);
}

TEST_F(Threads, MayShareAProgramFromItsFirstRun) {
  constexpr int kSize = 256;
  const Tensor x = placeholder({16, kSize});
  const Tensor weights = tensor(std::vector<float>(kSize * kSize, 1), {kSize, kSize});
  const Program program({.inputs = {{x}}, .outputs = {{matmul(x, weights * 2)}}});
  std::atomic<int> wrong = 0;
  on_threads(4, [&](int thread) {
    std::vector<float> input(16 * kSize, static_cast<float>(thread));
    for (int run = 0; run < 20; ++run) {
      std::vector<float> output(input.size(), -1);
      program.run(std::array<void*, 1>{input.data()}, std::array<void*, 1>{output.data()});
      wrong += std::ranges::count(output, 2 * kSize * thread) != std::ssize(output);
    }
  });
  EXPECT_EQ(wrong, 0);
}

}  // namespace
}  // namespace frit::test
