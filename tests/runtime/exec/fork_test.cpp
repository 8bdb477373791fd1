// Forking while frit is in use.

#include <sys/wait.h>
#include <unistd.h>

#include <chrono>
#include <future>
#include <thread>

#include <frit/frit.h>

#include "support/support.h"

namespace frit::test {
namespace {

constexpr int kSize = 1 << 18;

Tensor filled(int value) { return tensor(std::vector<int>(kSize, value)); }

bool is_filled(const Tensor& x, int value) {
  return std::ranges::count(x.to_vector<int>(), value) == kSize;
}

/// False too if the child hangs.
bool holds_in_a_child(const std::function<bool()>& check) {
  const pid_t child = fork();
  if (child == 0) {
    alarm(30);
    _exit(check() ? 0 : 1);
  }
  int status = -1;
  waitpid(child, &status, 0);
  return status == 0;
}

class Fork : public testing::Test {
 protected:
  ~Fork() override { set_parallel_for(nullptr); }

  /// Forks when another thread has done the work of its first parallel region, and is yet to leave
  /// it. If the fork is late, it finds the work finished, which must do as well.
  static bool holds_in_the_midst_of(const std::function<void()>& work,
                                    const std::function<bool()>& check) {
    std::promise<void> midst;
    set_parallel_for([&](int /*count*/, const std::function<void(int)>& body) {
      set_parallel_for(nullptr);
      body(0);
      midst.set_value();
      std::this_thread::sleep_for(std::chrono::milliseconds(50));
    });
    // The thread outlasts the fork: to TSan, one that had ended would be leaked by the child.
    std::promise<void> checked;
    const std::jthread other([&, done = checked.get_future()] {
      work();
      done.wait();
    });
    midst.get_future().wait();
    const bool holds = holds_in_a_child(check);
    checked.set_value();
    return holds;
  }

  const ScopedSettings settings{{.threads = 4}};
};

TEST_F(Fork, AChildCompilesAndRunsWhileTheParentIsBusy) {
  const Tensor x = filled(1);
  const auto f = compile([](const Tensor& t) { return t + randint(0, 1, {}, DType::Int32); });
  const std::jthread busy([&](const std::stop_token& stop) {
    while (!stop.stop_requested()) {
      eval(sum(f(x) + 1));
    }
  });
  for (int round = 0; round < 8; ++round) {
    ASSERT_TRUE(holds_in_a_child([&] { return is_filled(f(x) * x + x, 2); }));
  }
}

TEST_F(Fork, AChildReadsWhatAnotherThreadWasComputingInPlace) {
  const Tensor y = filled(1) + 1;
  EXPECT_TRUE(holds_in_the_midst_of([&] { eval(y); }, [&] { return is_filled(y, 2); }));
}

TEST_F(Fork, AChildCallsAFunctionThatAnotherThreadWasRunningForTheFirstTime) {
  const Tensor captured = filled(1);
  const auto f = compile([&](const Tensor& x) { return x + contiguous(captured * 3); });
  const Tensor x = filled(2);
  {
    // With the kernels compiled, the first region is the one that folds the constant.
    const auto twin = compile([&](const Tensor& t) { return t + contiguous(captured * 3); });
    twin(x);
  }
  EXPECT_TRUE(holds_in_the_midst_of([&] { f(x); }, [&] { return is_filled(f(x), 5); }));
}

TEST_F(Fork, AChildCallsAFunctionThatAnotherThreadIsTracing) {
  const pid_t parent = getpid();
  std::promise<void> tracing;
  std::promise<void> forked;
  const auto f = compile([&](const Tensor& x) {
    if (getpid() == parent) {
      tracing.set_value();
      forked.get_future().wait();
    }
    return x + 1;
  });
  const Tensor x = filled(1);
  const std::jthread other([&] { f(x); });
  tracing.get_future().wait();
  EXPECT_TRUE(holds_in_a_child([&] { return is_filled(f(x), 2); }));
  forked.set_value();
}

TEST_F(Fork, MayComeFromACallback) {
  const Tensor x = filled(1);
  bool held = false;
  set_parallel_for([&](int /*count*/, const std::function<void(int)>& body) {
    body(0);
    held = holds_in_a_child([&] { return is_filled(x * 3, 3); });
  });
  eval(x + 1);
  EXPECT_TRUE(held);
}

}  // namespace
}  // namespace frit::test
