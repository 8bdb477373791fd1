// Programs that run again: as CUDA graphs, and with kernels for the class of their sizes.

#include <iostream>
#include <thread>

#include <frit/frit.h>

#include "cuda/on_gpu.h"
#include "runtime/cuda/context.h"

namespace frit::test {
namespace {

constexpr Device kGpu = Device::cuda();

void* address_of(const Tensor& tensor) { return const_cast<void*>(tensor.raw_data()); }

void* new_stream() {
  const runtime::cuda::CurrentContext current(runtime::cuda::context_of(0));
  return create_stream();
}

/// Four kernels, which give (table[indices] + 1) * scale - 2.
class Chain {
 public:
  explicit Chain(bool reduces_overhead = false) : program_(make_program(reduces_overhead)) {}

  /// The memory of each run is new.
  Tensor run(const std::vector<int64_t>& indices, float scale, void* stream = nullptr) const {
    const Tensor given = tensor(indices).to(kGpu);
    const Tensor result = tensor<float>({0, 0}).to(kGpu);
    const std::array inputs{address_of(given), static_cast<void*>(&scale)};
    const std::array outputs{address_of(result)};
    synchronize(kGpu);
    program_.run(inputs, outputs, {.stream = stream});
    synchronize(kGpu);
    return result;
  }

  const Program& program() const { return program_; }

 private:
  static Program make_program(bool reduces_overhead) {
    const Tensor indices = placeholder({2}, DType::Int64, kGpu);
    const Tensor scale = placeholder({});
    const Tensor rows = contiguous(take(tensor<float>({1, 2, 3}).to(kGpu), indices));
    return Program({.inputs = {{indices}, {scale}},
                    .outputs = {{contiguous(contiguous(rows + 1) * scale) - 2}},
                    .reduces_overhead = reduces_overhead});
  }

  Program program_;
};

class Replay : public OnGpu {
 protected:
  void TearDown() override {
    set_reduce_overhead(false);
    set_deterministic(false);
    OnGpu::TearDown();
  }

  /// On the simulator, that `work` adds so much to a count.
  void expect_added(int64_t simulator::Controls::* count, int64_t added,
                    const std::function<void()>& work) {
    const int64_t before = simulator != nullptr ? simulator->*count : 0;
    work();
    if (simulator != nullptr) {
      EXPECT_EQ(simulator->*count - before, added);
    }
  }
};

using simulator::Controls;

TEST_F(Replay, FollowsChangedAddressesAndScalars) {
  const Chain chain;
  expect_added(&Controls::graph_launches, 0,
               [&] { EXPECT_THAT(chain.run({0, 1}, 1), HasValues({0, 1})); });
  expect_added(&Controls::kernel_launches, 0, [&] {
    expect_added(&Controls::graph_launches, 3, [&] {
      EXPECT_THAT(chain.run({2, 1}, 2), HasValues({6, 4}));
      EXPECT_THAT(chain.run({0, 2}, 3), HasValues({4, 10}));
      EXPECT_THAT(chain.run({1, 1}, 3), HasValues({7, 7}));
    });
  });
}

TEST_F(Replay, SetsOnlyWhatHasChangedAndLeavesQueuedRunsAlone) {
  class SameMemory : public Allocator {
   public:
    void* allocate(size_t /*bytes*/) override { return address_of(memory_); }
    void deallocate(void* /*memory*/, size_t /*bytes*/) noexcept override {}

   private:
    Tensor memory_ = zeros({4096});
  } allocator;
  allocator.allocate(0);
  const Chain chain(true);
  const Tensor indices = tensor<int64_t>({2, 0}).to(kGpu);
  const std::array results{tensor<float>({0, 0}).to(kGpu), tensor<float>({0, 0}).to(kGpu)};
  eval({indices, results[0], results[1]});
  const auto run = [&](float scale, const Tensor& result) {
    chain.program().run(std::array{address_of(indices), static_cast<void*>(&scale)},
                        std::array{address_of(result)}, {.allocator = &allocator});
  };
  run(1, results[0]);
  run(1, results[0]);
  expect_added(&Controls::waits, 0, [&] {
    expect_added(&Controls::updated_nodes, 0, [&] { run(1, results[0]); });
    expect_added(&Controls::updated_nodes, 1, [&] { run(2, results[0]); });
    expect_added(&Controls::updated_nodes, 2, [&] { run(3, results[1]); });
  });
  EXPECT_THAT(results[0], HasValues({6, 2}));
  EXPECT_THAT(results[1], HasValues({10, 4}));
}

TEST_F(Replay, ABadIndexThrowsAndTheNextRunIsRight) {
  const Chain chain;
  chain.run({0, 0}, 1);
  chain.run({0, 0}, 1);
  expect_added(&Controls::graph_launches, 2, [&] {
    EXPECT_THAT([&] { chain.run({1, 7}, 1); },
                testing::ThrowsMessage<IndexError>(testing::HasSubstr("index 7")));
    EXPECT_THAT(chain.run({1, 2}, 1), HasValues({1, 2}));
  });
}

TEST_F(Replay, ABadIndexIsAnAssertionWhereOverheadIsReduced) {
  const auto work = [] {
    const Chain chain(true);
    chain.run({0, 0}, 1);
    try {
      chain.run({1, 7}, 1);
    } catch (const Error& error) {
      std::cerr << error.what();
    }
    std::_Exit(0);
  };
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  EXPECT_EXIT(work(), testing::ExitedWithCode(0), "CUDA_ERROR_ASSERT");
}

TEST_F(Replay, ThreadsShareAProgramOnTheirOwnStreamsAndOnOne) {
  constexpr int kRuns = 12;
  for (const bool shares_stream : {false, true}) {
    const Chain chain;
    void* first = new_stream();
    const auto work = [&](void* stream, float scale) {
      for (int run = 0; run < kRuns; ++run) {
        EXPECT_THAT(chain.run({run % 3, 0}, scale, stream),
                    HasValues({(run % 3 + 2) * scale - 2, 2 * scale - 2}));
      }
    };
    expect_added(&Controls::graph_launches, 2 * kRuns - (shares_stream ? 1 : 2), [&] {
      const std::jthread other(work, shares_stream ? first : new_stream(), 5);
      work(first, 3);
    });
  }
}

TEST_F(Replay, TheLibraryJoinsTheGraphWhereOverheadIsReduced) {
  const Tensor weight =
      random_input({168, 168}, DType::Float32, {.low = -1, .high = 1, .whole = true});
  const auto layer = [](const Tensor& x, const Tensor& w) { return abs(matmul(sign(x), w)); };
  for (const bool reduces_overhead : {false, true}) {
    set_reduce_overhead(reduces_overhead);
    const auto compiled = compile(layer);
    for (int run = 0; run < 3; ++run) {
      const Tensor x = random_input({200, 168});
      Tensor y;
      expect_added(&Controls::graph_launches, reduces_overhead && run > 0 ? 1 : 0,
                   [&] { y = compiled(x, weight); });
      EXPECT_THAT(y, IsCloseTo(layer(x.to(Device::cpu()), weight.to(Device::cpu())), 0));
    }
  }
}

TEST_F(Replay, OneGraphServesEachLengthOfACache) {
  const auto step = [](const Tensor& x) { return sum(contiguous(contiguous(x + 1) * 2)); };
  const auto compiled = compile(step, {{0, 0, "length"}});
  const Tensor cache = ones({3000});
  eval(cache);
  expect_added(&Controls::graph_launches, 3, [&] {
    for (const int64_t length : {5, 6, 2999, 17}) {
      EXPECT_THAT(compiled(narrow(cache, 0, 0, length)),
                  HasValues({4.0 * static_cast<double>(length)}));
    }
  });
}

TEST_F(Replay, ADriverThatRefusesGraphsGetsSingleLaunches) {
  if (simulator == nullptr) {
    GTEST_SKIP() << "it changes the simulator";
  }
  const Chain chain;
  simulator->has_graphs = false;
  for (int run = 0; run < 3; ++run) {
    EXPECT_THAT(chain.run({2, 1}, 2), HasValues({6, 4}));
  }
  simulator->has_graphs = true;
}

TEST_F(Replay, SizesThatRecurGetWideAccessesAndNarrowIndices) {
  const auto function = [](const Tensor& x) { return x - amax(x, 1, true); };
  const auto compiled = compile(function, {{0, 0, "rows"}, {0, 1, "columns"}});
  const auto source_for = [&](const Shape& shape) {
    const Tensor x = random_input(shape);
    launched_source.clear();
    EXPECT_THAT(compiled(x), IsCloseTo(function(x.to(Device::cpu())), 0));
    return launched_source;
  };
  const std::string general = source_for({3, 40});
  for (int run = 0; run < 64; ++run) {
    source_for({3 + run % 4, 40 + run % 8 * 8});
  }
  const int64_t compiled_before = stats().kernels_compiled;
  const std::string narrow = source_for({11, 248});
  const std::string odd = source_for({11, 247});
  EXPECT_EQ(stats().kernels_compiled, compiled_before);
  if (simulator != nullptr) {
    EXPECT_THAT(general, testing::Not(testing::HasSubstr("const uint4")));
    EXPECT_THAT(general, testing::HasSubstr("const long long"));
    EXPECT_THAT(narrow, testing::HasSubstr("const uint4"));
    EXPECT_THAT(narrow, testing::Not(testing::HasSubstr("const long long")));
    EXPECT_EQ(odd, general);
  }
}

}  // namespace
}  // namespace frit::test
