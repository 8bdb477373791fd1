#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <algorithm>
#include <array>
#include <fstream>
#include <thread>

#include "codegen/harness.h"
#include "graph/ir/fail.h"

namespace frit::test {
namespace {

using codegen::Builder;
using codegen::Code;
using codegen::Value;
using testing::ElementsAre;
using Words = std::vector<int64_t>;

constexpr codegen::Type kWord{DType::Int64, 1};

/// What buffer 0 holds after the kernel has run. Every target must agree.
Words run(const Words& words, const KernelBody& body, int64_t first_task = 0,
          int64_t end_task = 1) {
  std::vector<Words> results;
  for (const schedule::Target& target : runnable_targets()) {
    results.push_back(words);
    LoadedKernel(target, body)({results.back().data()}, first_task, end_task);
    EXPECT_EQ(results.back(), results.front()) << target.cpu;
  }
  return results.front();
}

/// How deep each instruction with this code lies, in order.
void find_depths(const codegen::Kernel& kernel, Code code, int64_t region, int depth,
                 Words& depths) {
  for (const int id : kernel.regions[region]) {
    const codegen::Instruction& instruction = kernel.instructions[id];
    if (instruction.code == code) {
      depths.push_back(depth);
    }
    if (is_control(instruction.code)) {
      find_depths(kernel, code, instruction.immediate, depth + 1, depths);
    }
  }
}

Words depths_of(Code code, const KernelBody& body) {
  Words depths;
  find_depths(build_kernel({}, body), code, 0, 0, depths);
  return depths;
}

void for_each_task(Builder& builder, const std::function<void(Value)>& body) {
  builder.loop(builder.first_task(), builder.end_task(), 1, body);
}

TEST(Builder, LoopsCountFromBeginWhileBelowEnd) {
  const auto sum_of_counters = [](Builder& b) {
    const Value sum = b.variable(b.index(0));
    b.loop(b.first_task(), b.end_task(), 3, [&](Value i) {
      b.loop(b.index(0), i, 1, [&](Value j) { b.assign(sum, b.read(sum) + j + 1); });
    });
    b.store(0, b.index(0), b.read(sum));
  };
  EXPECT_THAT(run({-1}, sum_of_counters, 1, 8), ElementsAre(1 + 10 + 28));
  EXPECT_THAT(run({-1}, sum_of_counters, 1, 7), ElementsAre(1 + 10));
  EXPECT_THAT(run({-1}, sum_of_counters, 5, 5), ElementsAre(0));
  EXPECT_THAT(run({-1}, sum_of_counters, 5, -5), ElementsAre(0));
}

TEST(Builder, ALoopThatRunsAtMostOnceIsNoLoop) {
  for (const int end : {0, 4, 5}) {
    const auto body = [&](Builder& b) {
      b.loop(b.index(0), b.index(end), 4, [&](Value i) { b.store(0, i, i); });
    };
    EXPECT_EQ(depths_of(Code::Loop, body).size(), end > 4 ? 1 : 0);
    EXPECT_EQ(depths_of(Code::Store, body).size(), end > 0 ? 1 : 0);
  }
}

TEST(Builder, RepeatAndWhenFollowTheirConditions) {
  const auto collatz_steps = [](Builder& b) {
    const Value number = b.variable(b.load(0, kWord, b.index(0)));
    const Value steps = b.variable(b.index(0));
    b.repeat([&] {
      const Value n = b.read(number);
      b.assign(number, n >> 1);
      b.when(equal(n & 1, 1), [&] { b.assign(number, n * 3 + 1); });
      b.assign(steps, b.read(steps) + 1);
      return b.read(number) > 1;
    });
    b.store(0, b.index(0), b.read(steps));
  };
  EXPECT_THAT(run({27}, collatz_steps), ElementsAre(111));
}

TEST(Builder, AVariableStartsAfreshEachTimeItsRegionRuns) {
  const auto body = [](Builder& b) {
    for_each_task(b, [&](Value i) {
      const Value flags = b.variable(b.constant(false, DType::Bool, 2));
      b.when(equal(i, 1), [&] { b.assign(flags, b.lane_numbers(DType::Int32, 2) > 0); });
      b.store(0, i * 2, convert(b.read(flags), DType::Int64));
    });
  };
  EXPECT_THAT(run(Words(6, 9), body, 0, 3), ElementsAre(0, 0, 0, 1, 0, 0));
}

TEST(Builder, SharesValuesAndMovesThemOutOfLoops) {
  const auto body = [](Builder& b) {
    for_each_task(b, [&](Value i) {
      for_each_task(b,
                    [&](Value j) { b.store(0, i * 7 + j, i * 7 + b.load_invariant(1, kWord, i)); });
    });
  };
  EXPECT_THAT(depths_of(Code::Mul, body), ElementsAre(1));
  EXPECT_THAT(depths_of(Code::Load, body), ElementsAre(1));
  EXPECT_THAT(depths_of(Code::Add, body), testing::UnorderedElementsAre(1, 2));
}

TEST(Builder, GathersTheConstantsOfAnIndex) {
  const auto body = [](Builder& b) {
    const Value i = b.first_task();
    const Value j = b.end_task();
    b.store(0, (i + 5) - (2 + i) - 3, 4 * (i + 1) + (j - 2));
    b.store(0, b.index(1), (i * 4 + 7) + j);
    b.store(0, b.index(2), 100 - ((j + 1) - (i - 1)));
  };
  EXPECT_THAT(run(Words(3), body, 3, 20), ElementsAre(34, 39, 81));
  EXPECT_EQ(depths_of(Code::Mul, body).size(), 1);
  EXPECT_EQ(depths_of(Code::Add, body).size(), 4);
}

TEST(Builder, RecordsHowAnIndexMovesWithItsLoop) {
  build_kernel({}, [](Builder& b) {
    for_each_task(b, [&](Value i) {
      for_each_task(b, [&](Value j) {
        const codegen::AffineForm form = b.form((i * i + j) * 8 - j + 3);
        EXPECT_EQ(std::tuple(form.loop, form.stride, form.constant), std::tuple(j.id, 7, 3));
        EXPECT_EQ(b.form(i * 5).loop, i.id);
        EXPECT_EQ(b.form(i * j).loop, codegen::kNone);
        EXPECT_EQ(b.form(j + b.load(0, kWord, i)).loop, codegen::kNone);
      });
    });
  });
}

TEST(Builder, AnInvariantLoadSeesWhatAnEarlierScopeWrote) {
  const auto body = [](Builder& b) {
    const Value zero = b.index(0);
    const auto increment = [&] {
      const Value next = b.variable(zero);
      b.scope([&] { b.assign(next, b.load_invariant(0, kWord, zero) + 1); });
      b.store(0, zero, b.read(next));
    };
    increment();
    for_each_task(b, [&](Value /*unused*/) { increment(); });
  };
  EXPECT_THAT(run({10}, body, 0, 3), ElementsAre(14));
}

TEST(Builder, DropsAllThatNoStoreDependsOn) {
  const auto body = [](Builder& b) {
    const Value unread = b.variable(b.index(1));
    for_each_task(b, [&](Value i) { b.assign(unread, b.read(unread) * b.load(0, kWord, i)); });
    b.when(b.constant(false, DType::Bool), [&] { b.store(0, b.index(1), b.index(1)); });
    b.store(0, b.index(0), b.end_task() * 1 + (b.index(2) * 3 - 6));
  };
  EXPECT_THAT(to_string(build_kernel({}, body)),
              testing::ContainsRegex("argument 3\n  %[0-9]+: int64 = end_task\n"
                                     "  store b0 0 %[0-9]+ - -\n$"));
}

TEST(Builder, RefusesAValueOutsideItsRegion) {
  const auto body = [](Builder& b) {
    Value escaped;
    for_each_task(b, [&](Value i) { escaped = i; });
    b.store(0, b.index(0), escaped);
  };
  EXPECT_THROW(build_kernel({}, body), InternalError);
}

TEST(Builder, KeysTellKernelsApartByAllButName) {
  const auto key = [](int64_t stride, const char* name) {
    codegen::Kernel kernel = build_kernel({}, [&](Builder& b) {
      b.store(0, b.index(0), b.lane_numbers(DType::Int32, 4), {.stride = stride});
    });
    kernel.name = name;
    return structural_key(kernel);
  };
  EXPECT_EQ(key(1, "one"), key(1, "other"));
  EXPECT_NE(key(1, "one"), key(2, "one"));
}

TEST(Kernel, OffsetsOfEveryFormReachTheirElements) {
  const auto offsets = [](auto i, auto j) {
    return std::array{(i + j) * 3 + 1, 90 - (j * 5 - i), i * j + 40, j - (i + j) + 60, j * j * 2};
  };
  Words expected(100);
  for (int64_t i = 1; i < 6; ++i) {
    for (int64_t j = i; j < 6; j += 2) {
      for (const int64_t offset : offsets(i, j)) {
        expected[offset] += i * 10 + j;
      }
    }
  }
  const auto body = [&](Builder& b) {
    for_each_task(b, [&](Value i) {
      b.loop(i, b.end_task(), 2, [&](Value j) {
        for (const Value offset : offsets(i, j)) {
          b.when(j > 0, [&] { b.store(0, offset, b.load(0, kWord, offset) + i * 10 + j); });
        }
      });
    });
  };
  EXPECT_EQ(run(Words(100), body, 1, 6), expected);
}

TEST(Kernel, ShufflesPickFromTwoVectors) {
  const auto body = [](Builder& b) {
    const Value left = b.load(0, {DType::Int64, 3}, b.index(0));
    const Value right = b.load(0, {DType::Int64, 3}, b.index(3));
    const Value last = b.shuffle(left, right, {5});
    b.store(0, b.index(0), b.shuffle(left, right, {4, 0, 0, 3}));
    b.store(0, b.index(4), b.shuffle(b.end_task(), last, {1, 0}));
  };
  EXPECT_THAT(run({10, 11, 12, 13, 14, 15}, body), ElementsAre(14, 10, 10, 13, 15, 1));
}

TEST(Kernel, AnyLaneSeesEveryLaneAndNoOther) {
  for (const int lanes : {1, 2, 3, 8, 13, 32}) {
    const auto body = [&](Builder& b) {
      for_each_task(b, [&](Value i) {
        const Value found = equal(b.lane_numbers(DType::Int32, lanes), convert(i, DType::Int32));
        b.store(0, i, convert(b.any_lane(found), DType::Int64));
      });
    };
    Words expected(lanes, 1);
    expected.push_back(0);
    EXPECT_EQ(run(Words(lanes + 1, 9), body, 0, lanes + 1), expected);
  }
}

TEST(Kernel, SortsTheWantedKeysInScratch) {
  const auto body = [](Builder& b) {
    const int scratch = b.declare_buffer({.byte_offset = 64});
    b.prefetch(0, b.index(1 << 30));
    b.store(scratch, b.index(0), b.load(0, {DType::Int64, 4}, b.index(0)));
    b.sort_keys(scratch, b.index(4), b.index(0), b.end_task());
    b.store(0, b.index(0), b.load(scratch, {DType::Int64, 4}, b.index(0)), {.count = b.end_task()});
  };
  const Words keys{5, -2, 5, 3};
  EXPECT_THAT(run(keys, body, 0, 4), ElementsAre(1, 3, 0, 2));
  EXPECT_THAT(run(keys, body, 0, 2), ElementsAre(1, 3, 5, 3));
}

TEST(Kernel, ManyKernelsShareFewMappings) {
  const auto mappings = [] {
    std::ifstream maps("/proc/self/maps");
    return std::count(std::istreambuf_iterator<char>(maps), {}, '\n');
  };
  const auto with_constants = [](Builder& b) {
    b.store(0, b.index(0), b.lane_numbers(DType::Int32, 16));
  };
  constexpr int kKernels = 100;
  std::vector<LoadedKernel> kernels{{runnable_targets()[0], with_constants}};
  const int64_t before = mappings();
  while (kernels.size() < kKernels) {
    kernels.emplace_back(runnable_targets()[0], with_constants);
  }
  EXPECT_LT(mappings() - before, kKernels / 4);
}

TEST(Kernel, ThreadsLoadAndUnloadAtTheSameTime) {
  std::array<int64_t, 4> sums{};
  std::vector<std::jthread> threads;
  threads.reserve(sums.size());
  for (int64_t& sum : sums) {
    threads.emplace_back([&sum] {
      for (int addend = 1; addend <= 10; ++addend) {
        LoadedKernel(runnable_targets()[0], [&](Builder& b) {
          b.store(0, b.index(0), b.load(0, kWord, b.index(0)) + addend);
        })({&sum});
      }
    });
  }
  threads.clear();
  EXPECT_THAT(sums, testing::Each(55));
}

}  // namespace
}  // namespace frit::test
