// FRIT_CHECK, on kernels that are written by hand to be at fault.

#include <frit/frit.h>

#include <array>
#include <cmath>
#include <csignal>

#include "runtime/exec/run.h"
#include "support/support.h"

namespace frit::test {
namespace {

using codegen::Binding;
using testing::HasSubstr;
using Function = decltype(runtime::MachineCode::function);

constexpr int kLength = 5;
constexpr int64_t kBytes = kLength * sizeof(float);

template <int kFrom, int kTo>
void copy_one(void* const* arguments, void* /*scratch*/, int64_t /*first*/, int64_t /*end*/) {
  static_cast<float*>(arguments[1])[kTo] = static_cast<const volatile float*>(arguments[0])[kFrom];
}

/// Kernels from the input to a temporary, from there to a second one, and from that to the output.
float run_chain(std::array<Function, 3> kernels, int64_t second_offset = 64) {
  const std::array<Binding, 4> places{{{.space = Binding::Space::Input, .slot = 0},
                                       {.slot = 1},
                                       {.byte_offset = second_offset, .slot = 2},
                                       {.space = Binding::Space::Output, .slot = 3}}};
  runtime::Program program{.arena_bytes = 128,
                           .slots = {{0, kBytes, false},
                                     {0, kBytes, true},
                                     {second_offset, second_offset + kBytes, true},
                                     {0, kBytes, true}}};
  for (int n = 0; n < 3; ++n) {
    program.launches.push_back({.code = {.function = kernels[n]},
                                .first_binding = 2 * n,
                                .binding_count = 2,
                                .name = "number" + std::to_string(n)});
    program.bindings.insert(program.bindings.end(), {places[n], places[n + 1]});
  }
  std::array<float, kLength> input{7, 8, 9, 10, 11};
  std::array<float, kLength> output{};
  runtime::throw_first(runtime::run(program, std::array<void*, 1>{input.data()},
                                    std::array<void*, 1>{output.data()}));
  return output[0];
}

constexpr Function kSound = copy_one<0, 0>;

TEST(Checking, SoundKernelsGiveTheirResult) {
  EXPECT_EQ(run_chain({copy_one<4, 4>, copy_one<4, 1>, copy_one<1, 0>}), 11);
}

TEST(Checking, WhatWasNeverWrittenIsNaN) {
  EXPECT_TRUE(std::isnan(run_chain({kSound, copy_one<1, 0>, kSound})));
}

TEST(Checking, AnAccessPastASlotNamesItsKernel) {
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  EXPECT_DEATH(run_chain({kSound, copy_one<kLength, 0>, kSound}), "in the kernel number1");
  EXPECT_DEATH(run_chain({kSound, kSound, copy_one<0, kLength>}), "in the kernel number2");
}

TEST(Checking, AWriteToAPlainInputNamesItsKernel) {
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  const Function clobber = [](void* const* arguments, void*, int64_t, int64_t) {
    *static_cast<float*>(arguments[0]) = 0;
  };
  EXPECT_DEATH(run_chain({clobber, kSound, kSound}), "in the kernel number0");
}

TEST(Checking, AWriteBeforeASlotAndAnOverlapAreErrors) {
  const auto says = [](const char* text) {
    return testing::ThrowsMessage<InternalError>(HasSubstr(text));
  };
  EXPECT_THAT([] { run_chain({copy_one<0, -1>, kSound, kSound}); }, says("number0 wrote before"));
  EXPECT_THAT([] { run_chain({kSound, kSound, kSound}, 16); }, says("number1 has two slots"));
}

}  // namespace
}  // namespace frit::test
