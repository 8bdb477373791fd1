// frit_threads [FORKS] has 16 threads compile and run with shared tensors, a shared function and a
// shared program, while the main thread forks children that do the same. Every result is checked.
#include <fmt/format.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <cstdlib>
#include <random>
#include <thread>
#include <vector>

#include <frit/frit.h>

namespace {

using namespace frit;

constexpr int kThreads = 16;
/// Enough for kernels to run on several threads.
constexpr int kSize = 1 << 17;
constexpr int kChainLength = 20'000;

Program make_doubler() {
  const Tensor x = placeholder({kSize}, DType::Int32);
  return Program({.inputs = {{x}}, .stores = {{x, x * 2}}});
}

struct Shared {
  Shared() {
    while (std::ssize(chain) < kChainLength) {
      chain.push_back(chain.back() + 1);
    }
  }

  const Tensor ones = tensor(std::vector<int>(kSize, 1));
  /// Pending, but for each 2,048th. Link n holds n.
  std::vector<Tensor> chain{tensor(std::vector<int>(256))};
  std::atomic<int> next_link = 0;
  const Program doubler = make_doubler();
  const std::function<Tensor(const Tensor&)> count =
      compile([](const Tensor& x) { return sum(x + randint(1, {}, DType::Int32)); });
};

/// Does one of the things that users do, and returns whether the result is right.
bool try_one(Shared& shared, std::mt19937& random) {
  const int number = static_cast<int>(random() % 1000) + 1;
  switch (random() % 6) {
    case 0: {
      const int link = (shared.next_link++ + number % 8) % kChainLength;
      return shared.chain[link].to_vector<int>().back() == link;
    }
    case 1:  // a new shape is traced and compiled
      return shared.count(narrow(shared.ones, 0, 0, number)).item<int64_t>() == number;
    case 2: {
      std::vector<int> values(kSize, number);
      shared.doubler.run(std::array<void*, 1>{values.data()}, {});
      return std::ranges::count(values, 2 * number) == kSize;
    }
    case 3: {  // a new graph
      Tensor x = shared.ones;
      int expected = 1;
      for (int bits = number; bits != 0; bits /= 2) {
        x = bits % 2 == 0 ? x + x : x ^ shared.ones;
        expected = bits % 2 == 0 ? expected + expected : expected ^ 1;
      }
      return sum(x).item<int64_t>() == int64_t{expected} * kSize;
    }
    case 4:
      return sum(slice_update(shared.ones, tensor({number}), 0, number)).item<int64_t>() ==
             kSize - 1 + number;
    default:
      if (number % 100 == 0) {
        release_cached_memory();
      }
      return true;
  }
}

bool child_succeeds(Shared& shared, std::mt19937& random) {
  random.discard(100);
  if (fork() == 0) {
    alarm(600);
    for (int round = 0; round < 12; ++round) {
      if (!try_one(shared, random)) {
        _exit(1);
      }
    }
    _exit(0);
  }
  int status = -1;
  wait(&status);
  return status == 0;
}

}  // namespace

int main(int count, char** arguments) {
  const int forks = count > 1 ? std::stoi(arguments[1]) : 200;
  setenv("FRIT_CACHE_DIR", "", 1);
  set_num_threads(4);
  Shared shared;
  std::atomic<int64_t> tried = 0;
  std::atomic<int64_t> wrong = 0;
  std::vector<std::jthread> threads(kThreads);
  for (int seed = 0; seed < kThreads; ++seed) {
    threads[seed] = std::jthread([&, seed](const std::stop_token& stop) {
      for (std::mt19937 random(seed); !stop.stop_requested(); ++tried) {
        wrong += try_one(shared, random) ? 0 : 1;
      }
    });
  }
  std::mt19937 random(forks);
  int succeeded = 0;
  while (succeeded < forks && child_succeeds(shared, random)) {
    ++succeeded;
  }
  threads.clear();
  fmt::print("{} of {} children succeeded; {} of {} results were wrong; {} kernels compiled\n",
             succeeded, forks, wrong.load(), tried.load(), stats().kernels_compiled);
  return succeeded == forks && wrong == 0 ? 0 : 1;
}
