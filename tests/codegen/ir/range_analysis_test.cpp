#include "codegen/ir/range_analysis.h"

#include <gtest/gtest.h>

#include <array>

#include "codegen/harness.h"
#include "support/dice.h"

namespace frit::test {
namespace {

using codegen::Builder;
using codegen::Code;
using codegen::Guarantees;
using codegen::IntegerRange;
using codegen::Value;

const schedule::Target kGpu{.gpu = schedule::Gpu()};

/// Each size is an argument of its own.
codegen::Kernel kernel_of(const schedule::Target& target, const KernelBody& body) {
  Builder builder(target,
                  [&](const Dim& /*size*/) { return builder.declare_buffer({.argument = 1}); });
  builder.declare_buffer({.argument = 0});
  body(builder);
  return std::move(builder).finish("test");
}

Guarantees guarantees_of(const std::function<Value(Builder&)>& make) {
  int id = codegen::kNone;
  const codegen::Kernel kernel = kernel_of(kGpu, [&](Builder& b) { id = make(b).id; });
  return kernel.guarantees[id];
}

IntegerRange random_range(Dice& dice, int64_t lowest, int64_t highest) {
  const int64_t low = dice.between(lowest, highest);
  const int64_t high = std::min<int64_t>(highest, low + dice.between(0, dice.percent(50) ? 4 : 40));
  return {{low, high}, static_cast<int>(dice.between(0, 2))};
}

std::vector<int64_t> members_of(const IntegerRange& range) {
  std::vector<int64_t> members;
  for (int64_t value = range.low; value <= range.high; ++value) {
    if (value % (1 << range.zeros) == 0) {
      members.push_back(value);
    }
  }
  return members;
}

TEST(RangeAnalysis, HoldsForEveryOperandThoughResultsWrap) {
  using enum Code;
  Dice dice(1);
  int informative = 0;
  for (const Code code : {Add, Sub, Mul, Div, Rem, Min, Max, And, Or, Xor, ShiftLeft, ShiftRight}) {
    for (int trial = 0; trial < 200; ++trial) {
      const bool is_signed = trial % 2 == 0;
      const DType dtype = is_signed ? DType::Int8 : DType::UInt8;
      const int64_t lowest = is_signed ? -128 : 0;
      const std::array operands{random_range(dice, lowest, lowest + 255),
                                code >= ShiftLeft ? random_range(dice, 0, 7)
                                : code == Div || code == Rem
                                    ? random_range(dice, 1, 127)
                                    : random_range(dice, lowest, lowest + 255)};
      const IntegerRange range = range_of({code, {dtype}, {0, 1}}, operands);
      informative += range.high - range.low < 255 ? 1 : 0;
      for (const int64_t a : members_of(operands[0])) {
        for (const int64_t b : members_of(operands[1])) {
          const int64_t result = ((fold(code, a, b).value() - lowest) & 255) + lowest;
          ASSERT_TRUE(result >= range.low && result <= range.high &&
                      result % (1 << range.zeros) == 0)
              << a << ' ' << name_of(code) << ' ' << b << " in " << dtype;
        }
      }
    }
  }
  EXPECT_GT(informative, 1200);
}

TEST(RangeAnalysis, ACounterIsNarrowOnlyIfItsStopIs) {
  const auto counter = [](int64_t step) {
    return guarantees_of([&](Builder& b) {
      Value found;
      b.loop(b.index(0), b.index(INT32_MAX - 100), step, [&](Value i) { found = i; });
      return found;
    });
  };
  EXPECT_TRUE(counter(8).is_narrow);
  EXPECT_EQ(counter(8).alignment, 8);
  EXPECT_FALSE(counter(1024).is_narrow);
}

TEST(RangeAnalysis, ASizeBringsItsRangeAndItsFactor) {
  const auto of_size = [](const Dim& size) {
    return guarantees_of([&](Builder& b) { return b.index(size); });
  };
  const Dim bounded = size_symbol("S", 1, 1 << 20);
  EXPECT_TRUE(of_size(bounded * 24).is_narrow);
  EXPECT_EQ(of_size(bounded * 24).alignment, 8);
  EXPECT_EQ(of_size(bounded * 24 + 2).alignment, 2);
  EXPECT_FALSE(of_size(bounded * 2048).is_narrow);
  EXPECT_TRUE(of_size(bounded - 1).is_natural);
  EXPECT_FALSE(of_size(bounded - 2).is_natural);
  EXPECT_FALSE(of_size(size_symbol("T")).is_narrow);
}

TEST(RangeAnalysis, AShiftByManyBitsIsWide) {
  const auto shifted = [](int threads) {
    return guarantees_of([&](Builder& b) {
      b.begin_block(1, threads, false);
      return b.index(1000) >> b.thread();
    });
  };
  EXPECT_TRUE(shifted(32).is_narrow);
  EXPECT_FALSE(shifted(64).is_narrow);
}

TEST(RangeAnalysis, KeysDifferOnlyWhereTheGuaranteesDo) {
  const auto key = [](const schedule::Target& target, int64_t most, int64_t factor) {
    return structural_key(kernel_of(target, [&](Builder& b) {
      const Value size = b.index(size_symbol("S", 1, most) * factor);
      b.store(0, size, size);
    }));
  };
  EXPECT_EQ(key(kGpu, 100, 16), key(kGpu, 5000, 768));
  EXPECT_NE(key(kGpu, 100, 16), key(kGpu, 100, 2));
  EXPECT_NE(key(kGpu, 100, 16), key(kGpu, INT64_MAX, 16));
  EXPECT_EQ(key({}, 100, 16), key({}, INT64_MAX, 3));
}

}  // namespace
}  // namespace frit::test
