// Seeded random loads and stores, against a loop over their lanes.

#include <gtest/gtest.h>

#include <algorithm>
#include <array>
#include <cstring>
#include <random>

#include "codegen/harness.h"
#include "graph/ir/fail.h"

namespace frit::test {
namespace {

using codegen::Builder;
using codegen::Value;

constexpr int kMostLanes = 32;
constexpr int kAccessesPerTarget = 150;
constexpr int kRunsPerAccess = 12;
constexpr size_t kMemoryBytes = 8192;

enum class Count : uint8_t { Absent, Constant, Varying };
enum class Mask : uint8_t { Absent, Scalar, Vector };

/// What is fixed when an access is compiled.
struct Access {
  codegen::Type type;
  bool offset_per_lane = false;
  int64_t stride = 1;
  Count count = Count::Absent;
  int64_t constant_count = 0;
  Mask mask = Mask::Absent;
};

/// What it reads at run time, as int64 elements.
struct Operands {
  int64_t count = 0;
  std::array<int64_t, kMostLanes> offsets{};
  std::array<int64_t, kMostLanes> mask{};
};

template <typename T>
T pick(std::mt19937& random, std::initializer_list<T> choices) {
  return choices.begin()[random() % choices.size()];
}

Access random_access(std::mt19937& random, const schedule::Target& target) {
  using enum DType;
  const DType dtype = pick(random, {Bool, Int8, UInt8, Int16, Int32, Int64, Float32, Float64});
  const auto any_lanes = static_cast<int>(1 + random() % kMostLanes);
  const int lanes = pick(random, {1, target.lanes(), target.lanes(), any_lanes, any_lanes});
  return {.type = {dtype, lanes},
          .offset_per_lane = random() % 6 == 0,
          .stride = pick(random, {1, 1, 1, 1, 1, 1, -1, 2, 3, 4, -2, -3, 0, 5, -17}),
          .count = pick(random, {Count::Absent, Count::Constant, Count::Varying}),
          .constant_count = static_cast<int64_t>(random() % (lanes + 3)) - 1,
          .mask = pick(random, {Mask::Absent, Mask::Absent, Mask::Scalar, Mask::Vector})};
}

std::string describe(const Access& access) {
  return fmt::format("{}x{}, offset per lane {}, stride {}, count kind {} ({}), mask kind {}",
                     access.type.dtype, access.type.lanes, access.offset_per_lane, access.stride,
                     static_cast<int>(access.count), access.constant_count,
                     static_cast<int>(access.mask));
}

/// Loads from buffer 0 into buffer 2, then stores what buffer 3 holds in the same way.
void load_then_store(Builder& builder, const Access& access) {
  const auto operand = [&](int first, bool per_lane) {
    return builder.load(1, {DType::Int64, per_lane ? access.type.lanes : 1}, builder.index(first));
  };
  codegen::ActiveLanes active{.stride = access.stride};
  if (access.count != Count::Absent) {
    active.count =
        access.count == Count::Constant ? builder.index(access.constant_count) : operand(0, false);
  }
  if (access.mask != Mask::Absent) {
    active.mask = not_equal(operand(1 + kMostLanes, access.mask == Mask::Vector), 0);
  }
  const Value offset = operand(1, access.offset_per_lane);
  builder.store(2, builder.index(0), builder.load(0, access.type, offset, active));
  builder.store(0, offset, builder.load(3, access.type, builder.index(0)), active);
}

bool is_active(const Access& access, const Operands& operands, int lane) {
  return (access.count == Count::Absent || lane < operands.count) &&
         (access.mask == Mask::Absent || operands.mask[access.mask == Mask::Vector ? lane : 0]);
}

/// The highest active lane is the last element of memory, so an inactive one past it would crash.
Operands random_operands(std::mt19937& random, const Access& access) {
  const int lanes = access.type.lanes;
  const auto near = static_cast<int64_t>(random() % (lanes + 1));
  Operands operands;
  operands.count = access.count == Count::Constant
                       ? access.constant_count
                       : pick<int64_t>(random, {near, near, near, lanes, -3, int64_t{1} << 32});
  int64_t highest = -1000;
  for (int lane = 0; lane < lanes; ++lane) {
    operands.mask[lane] = random() % 3;
    operands.offsets[lane] = access.offset_per_lane ? random() % 40 : lane * access.stride;
    if (is_active(access, operands, lane)) {
      highest = std::max(highest, operands.offsets[lane]);
    }
  }
  for (int64_t& offset : operands.offsets) {
    offset += static_cast<int64_t>(kMemoryBytes) / size_of(access.type.dtype) - 1 - highest;
  }
  return operands;
}

void check_run(std::mt19937& random, const Access& access, const LoadedKernel& kernel) {
  const size_t size = size_of(access.type.dtype);
  const GuardedBytes memory(kMemoryBytes);
  const GuardedBytes loaded(access.type.lanes * size);
  const GuardedBytes stored(access.type.lanes * size);
  for (const GuardedBytes* bytes : {&memory, &loaded, &stored}) {
    const uint32_t kept_bits = access.type.dtype == DType::Bool ? 1 : 0xff;
    uint32_t state = random();
    for (uint8_t& byte : *bytes) {
      state = state * 1664525 + 1013904223;
      byte = (state >> 24) & kept_bits;
    }
  }
  const Operands operands = random_operands(random, access);

  std::vector<uint8_t> expected_load(access.type.lanes * size);
  std::vector<uint8_t> expected_memory(memory.begin(), memory.end());
  for (int lane = 0; lane < access.type.lanes; ++lane) {
    if (is_active(access, operands, lane)) {
      const size_t at = operands.offsets[lane] * size;
      std::memcpy(&expected_load[lane * size], memory.begin() + at, size);
      std::memcpy(&expected_memory[at], stored.begin() + lane * size, size);
    }
  }
  kernel({memory.begin(), &operands, loaded.begin(), stored.begin()});
  ASSERT_EQ(std::vector(loaded.begin(), loaded.end()), expected_load) << operands.count;
  ASSERT_TRUE(std::equal(memory.begin(), memory.end(), expected_memory.data())) << operands.count;
}

TEST(Memory, AccessesTouchExactlyTheirActiveLanes) {
  // The seed is 0, but --gtest_shuffle with --gtest_repeat tries others.
  std::mt19937 random(testing::UnitTest::GetInstance()->random_seed() * GTEST_FLAG_GET(shuffle));
  for (const schedule::Target& target : runnable_targets()) {
    for (int trial = 0; trial < kAccessesPerTarget; ++trial) {
      const Access access = random_access(random, target);
      SCOPED_TRACE(target.cpu + ": " + describe(access));
      const LoadedKernel kernel(target,
                                [&](Builder& builder) { load_then_store(builder, access); });
      for (int run = 0; run < kRunsPerAccess; ++run) {
        ASSERT_NO_FATAL_FAILURE(check_run(random, access, kernel));
      }
    }
  }
}

TEST(Memory, AnyByteButZeroLoadsAsTrue) {
  const std::array<uint8_t, 4> bytes{0, 1, 2, 255};
  std::array<uint8_t, 4> copy{};
  LoadedKernel(runnable_targets()[0], [](Builder& builder) {
    builder.store(1, builder.index(0), builder.load(0, {DType::Bool, 4}, builder.index(0)));
  })({bytes.data(), copy.data()});
  EXPECT_EQ(copy, (std::array<uint8_t, 4>{0, 1, 1, 1}));
}

}  // namespace
}  // namespace frit::test
