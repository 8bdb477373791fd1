// Each elementwise op, on each dtype and target, against the reference evaluator.

#include "codegen/math/elementwise.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <numbers>
#include <numeric>
#include <random>

#include "codegen/harness.h"
#include "codegen/math/philox.h"
#include "graph/ir/fail.h"
#include "reference/elementwise.h"
#include "support/inputs.h"

namespace frit::test {
namespace {

using codegen::Builder;
using codegen::Value;
using graph::Bits;
using graph::Op;
using Column = std::vector<Bits>;

/// The numbers at which some op or conversion changes its behaviour, to be tried with both signs.
constexpr std::array kNotableNumbers{
    0.0,    0.1,     0.5,     1.0,     1.5,     2.0,      2.5,       3.0,        7.0,
    8.0,    15.0,    31.0,    32.0,    63.0,    64.0,     89.0,      127.0,      255.0,
    710.0,  65504.0, 65520.0, 0x1p-25, 0x1p-24, 0x1p-126, 0x1p-1022, 0x1p23,     0x1p31,
    0x1p52, 0x1p63,  1e30,    3e38,    1e200,   1.7e308,  HUGE_VAL,  double{NAN}};

Column notable_values(DType dtype) {
  const Bits sign = Bits{1} << (8 * size_of(dtype) - 1);
  Column values = dtype == DType::Bool ? Column{} : Column{1, 3, sign - 1, sign, sign + 1};
  for (const double number : kNotableNumbers) {
    values.insert(values.end(), {graph::to_bits(number, dtype), graph::to_bits(-number, dtype)});
  }
  std::ranges::sort(values);
  values.erase(std::unique(values.begin(), values.end()), values.end());
  return values;
}

/// By turns any bits, which spread over every binade, and numbers of everyday sizes.
Bits random_value(std::mt19937_64& random, DType dtype) {
  if (dtype == DType::Bool || random() % 3 == 0) {
    return dtype == DType::Bool ? random() % 2 : random() >> (64 - 8 * size_of(dtype));
  }
  const double unit = std::uniform_real_distribution<double>(-1, 1)(random);
  return graph::to_bits(std::ldexp(unit, static_cast<int>(random() % 14) - 3), dtype);
}

/// An op with its operands, and what the reference allows for each result.
struct Case {
  Op op;
  DType dtype;
  DType result;
  Column a;
  Column b;
  /// `b` is one number, which the kernel holds as a constant.
  bool b_is_constant = false;
  Estimates expected;
};

Case expecting(Case test) {
  test.b.resize(test.a.size(), test.b.empty() ? 0 : test.b[0]);
  for (size_t i = 0; i < test.a.size(); ++i) {
    const Estimate a = load_element(&test.a[i], test.dtype);
    test.expected.push_back(
        test.op == Op::Cast
            ? estimate_cast(test.dtype, test.result, a)
            : estimate_op(test.op, test.dtype, a, load_element(&test.b[i], test.dtype)));
  }
  return test;
}

/// Every notable value or pair of them, then `samples` random ones.
Case sampled(Op op, DType dtype, int samples) {
  Case test{op, dtype, graph::info(op).gives_bool ? DType::Bool : dtype};
  const Column notable = notable_values(dtype);
  for (const Bits b : graph::info(op).arity == 2 ? notable : Column{0}) {
    test.a.insert(test.a.end(), notable.begin(), notable.end());
    test.b.insert(test.b.end(), notable.size(), b);
  }
  std::mt19937_64 random(static_cast<int>(op));
  for (int sample = 0; sample < samples; ++sample) {
    test.a.push_back(random_value(random, dtype));
    test.b.push_back(random_value(random, dtype));
  }
  return test;
}

/// Each element lies in the low bytes of a word of its column.
void apply_to_columns(Builder& builder, const Case& test, int lanes) {
  builder.loop(builder.index(0), builder.end_task(), lanes, [&](Value i) {
    const auto operand = [&](int buffer) {
      const Value words = builder.load(buffer, {DType::Int64, lanes}, i);
      const DType stored = codegen::storage_type(test.dtype);
      return stored == DType::Bool
                 ? not_equal(words, 0)
                 : bitcast(convert(words, graph::integer_of_same_size(stored)), stored);
    };
    const DType stored = codegen::storage_type(test.dtype);
    std::vector operands{operand(0)};
    if (graph::info(test.op).arity == 2) {
      operands.push_back(test.b_is_constant
                             ? builder.constant(graph::from_bits(test.b[0], stored), stored)
                             : operand(1));
    }
    const Value y = emit_elementwise(test.op, test.dtype, test.result, operands);
    const Value bits =
        is_floating(y.dtype()) ? bitcast(y, graph::integer_of_same_size(y.dtype())) : y;
    builder.store(2, i, convert(bits, DType::Int64));
  });
}

Column results_of(const Case& test, const schedule::Target& target, int lanes) {
  Column a = test.a;
  Column b = test.b;
  a.resize(a.size() + lanes);
  b.resize(a.size());
  Column y(a.size());
  LoadedKernel(target, [&](Builder& builder) { apply_to_columns(builder, test, lanes); })(
      {a.data(), b.data(), y.data()}, 0, std::ssize(test.a));
  y.resize(test.a.size());
  return y;
}

std::string describe(const Case& test, size_t i) {
  return fmt::format("{} {}({}, {})", test.dtype, graph::info(test.op).name,
                     graph::format_bits(test.a[i], test.dtype),
                     graph::format_bits(test.b[i], test.dtype));
}

void check(const Case& test, const schedule::Target& target) {
  const Column y = results_of(test, target, target.lanes());
  for (size_t i = 0; i < y.size(); ++i) {
    const Estimate actual = load_element(&y[i], test.result);
    if (!admits(test.expected[i], actual, test.result)) {
      FAIL() << fmt::format("{}: {} gives {} {}, not {}", target.cpu, describe(test, i),
                            test.result, to_string(actual, test.result),
                            to_string(test.expected[i], test.result));
    }
  }
}

void check_everywhere(const Case& operands) {
  const Case test = expecting(operands);
  for (const schedule::Target& target : runnable_targets()) {
    check(test, target);
  }
}

/// The ops whose operands and result need no second dtype.
std::vector<Op> arithmetic_ops(DType dtype) {
  std::vector<Op> ops;
  for (const graph::OpInfo& row : graph::all_ops()) {
    if (graph::is_elementwise(row.op) && row.op < Op::Select && accepts(row.op, dtype)) {
      ops.push_back(row.op);
    }
  }
  return ops;
}

class Elementwise : public testing::TestWithParam<DType> {};

TEST_P(Elementwise, OpsMatchTheReference) {
  const DType dtype = GetParam();
  for (const Op op : arithmetic_ops(dtype)) {
    if (graph::is_half(dtype)) {
      // They are the float32 ops between two conversions, which other tests try on every target.
      check(expecting(sampled(op, dtype, 2000)), runnable_targets()[0]);
    } else {
      check_everywhere(sampled(op, dtype, is_floating(dtype) ? 20000 : 2000));
    }
  }
}

TEST_P(Elementwise, CastsMatchTheReference) {
  for (const DType to : kAllDTypes) {
    Case test = sampled(Op::Cast, GetParam(), 2000);
    test.result = to;
    check_everywhere(test);
  }
}

INSTANTIATE_TEST_SUITE_P(, Elementwise, testing::ValuesIn(kAllDTypes),
                         [](const auto& row) { return to_string(row.param); });

TEST(ConstantOperands, GiveWhatVaryingOnesDo) {
  for (const DType dtype : {DType::UInt8, DType::Int32, DType::Float32}) {
    for (const Op op : {Op::Mul, Op::Div, Op::FloorDiv, Op::Remainder, Op::Pow, Op::Maximum,
                        Op::Minimum, Op::Or, Op::ShiftLeft, Op::ShiftRight}) {
      for (const int constant : {0, 1, -1, 7, -40}) {
        if (accepts(op, dtype)) {
          Case test{op, dtype, dtype, notable_values(dtype), {graph::to_bits(constant, dtype)}};
          test.b_is_constant = true;
          check(expecting(test), runnable_targets()[0]);
        }
      }
    }
  }
}

TEST(Lanes, DoNotChangeAResultsBits) {
  const schedule::Target& target = runnable_targets()[0];
  for (const Op op : {Op::Exp, Op::Log, Op::Tanh, Op::Erf, Op::Sin, Op::Cosh, Op::Pow, Op::Fmod}) {
    for (const DType dtype : {DType::Float16, DType::Float32, DType::Float64}) {
      const Case test = sampled(op, dtype, 1000);
      const Column alone = results_of(test, target, 1);
      for (const int lanes : {3, 32}) {
        const Column together = results_of(test, target, lanes);
        for (size_t i = 0; i < alone.size(); ++i) {
          ASSERT_TRUE(
              admits(load_element(&alone[i], dtype), load_element(&together[i], dtype), dtype))
              << describe(test, i) << " in " << lanes << " lanes";
        }
      }
    }
  }
}

TEST(HalfConversions, WidenEveryValueExactly) {
  for (const DType half : {DType::Float16, DType::BFloat16}) {
    Case test{Op::Cast, half, DType::Float32, Column(1 << 16)};
    std::iota(test.a.begin(), test.a.end(), 0);
    check_everywhere(test);
  }
}

TEST(HalfConversions, RoundEveryTieAndItsNeighbours) {
  for (const DType half : {DType::Float16, DType::BFloat16}) {
    Case test{Op::Cast, DType::Float32, half};
    for (Bits bits = 0; bits < 0xffff; ++bits) {
      const double tie = (graph::from_bits(bits, half).to<double>() +
                          graph::from_bits(bits + 1, half).to<double>()) /
                         2;
      const Bits wide = graph::to_bits(tie, DType::Float32);
      test.a.insert(test.a.end(), {wide - 1, wide, wide + 1});
    }
    check_everywhere(test);
  }
}

TEST(InlineMath, IsWithinFourUlpsOverTheWholeDomain) {
  // Prime, so that the sweep meets every pattern of low bits.
  constexpr Bits kStep = 16411;
  for (const Op op : {Op::Exp, Op::Log, Op::Tanh, Op::Erf, Op::Sin, Op::Cos}) {
    Case test{op, DType::Float32, DType::Float32};
    for (Bits bits = 0; bits < Bits{1} << 32; bits += kStep) {
      test.a.push_back(bits);
    }
    check_everywhere(test);
  }
}

TEST(InlineMath, SineAndCosineKeepTheirDigitsNearTheirRoots) {
  for (const Op op : {Op::Sin, Op::Cos}) {
    Case test{op, DType::Float32, DType::Float32};
    for (int quarter_turns = 1; quarter_turns < 700000; ++quarter_turns) {
      const double root = quarter_turns * std::numbers::pi / 2;
      if (std::abs(root - static_cast<float>(root)) < 1e-4) {
        test.a.push_back(graph::to_bits(root, DType::Float32));
      }
    }
    check_everywhere(test);
  }
}

TEST(InlineMath, IsExactWhereModelsRelyOnIt) {
  struct Row {
    Op op;
    double x;
    double y;
  };
  for (const auto& [op, x, y] : {Row{Op::Exp, 0, 1}, Row{Op::Exp, -1e4, 0}, Row{Op::Log, 1, 0},
                                 Row{Op::Cos, 0, 1}, Row{Op::Tanh, 10, 1}, Row{Op::Tanh, -1e9, -1},
                                 Row{Op::Erf, 4, 1}, Row{Op::Erf, -1e9, -1}}) {
    const Case test{op,  DType::Float32, DType::Float32, {graph::to_bits(x, DType::Float32)},
                    {0}, false,          {point(y)}};
    for (const schedule::Target& target : runnable_targets()) {
      check(test, target);
    }
  }
}

TEST(Philox, GivesThePublishedAnswerForTheDigitsOfPi) {
  std::array<uint32_t, 6> words{0x243f6a88, 0x85a308d3, 0x13198a2e,
                                0x03707344, 0xa4093822, 0x299f31d0};
  LoadedKernel(runnable_targets()[0], [](Builder& builder) {
    const auto word = [&](int i) {
      return convert(builder.load(0, {DType::Int32, 1}, builder.index(i)), DType::Int64);
    };
    const auto result =
        codegen::philox_words({word(0), word(1), word(2), word(3)}, {word(4), word(5)});
    for (int i = 0; i < 4; ++i) {
      builder.store(0, builder.index(i), convert(result[i], DType::Int32));
    }
  })({words.data()});
  EXPECT_EQ(std::vector(words.begin(), words.begin() + 4),
            (std::vector<uint32_t>{0xd16cfe09, 0x94fdcceb, 0x5001e420, 0x24126ea1}));
}

}  // namespace
}  // namespace frit::test
