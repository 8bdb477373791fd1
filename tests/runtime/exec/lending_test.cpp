// A run whose caller allocates its outputs late and frees its inputs early.

#include <frit/frit.h>

#include <algorithm>

#include "runtime/memory/pool.h"
#include "support/support.h"

namespace frit::test {
namespace {

constexpr int64_t kSize = 1 << 19;
constexpr int kLayers = 4;

/// Spoils each input that it takes back, and lends that memory out again.
struct Recycler : Lender {
  void* lend_output(size_t output) override {
    if (spare.empty()) {
      spare.emplace_back(kSize);
      ++allocations;
    }
    outputs.at(output) = std::move(spare.back());
    spare.pop_back();
    return outputs[output].data();
  }
  void take_back_input(size_t input) override {
    std::ranges::fill(inputs.at(input), NAN);
    spare.push_back(std::move(inputs[input]));
  }

  std::vector<std::vector<float>> inputs{kLayers, std::vector<float>(kSize, 1)};
  std::vector<std::vector<float>> outputs{kLayers};
  std::vector<std::vector<float>> spare;
  int allocations = 0;
};

/// Each layer needs the whole of the one before, and a tensor that is no input.
Program chain_of_layers() {
  ProgramSpec spec;
  Tensor carry = tensor({1.0F, 0.0F});
  for (int layer = 0; layer < kLayers; ++layer) {
    spec.inputs.push_back({placeholder({kSize})});
    carry = spec.inputs.back().placeholder + max(carry);
    spec.outputs.push_back({carry});
  }
  return Program(spec);
}

std::vector<void*> addresses_of(std::vector<std::vector<float>>& buffers) {
  std::vector<void*> addresses(buffers.size());
  std::ranges::transform(buffers, addresses.begin(), [](auto& each) { return each.data(); });
  return addresses;
}

TEST(Lending, OutputsReuseTheMemoryOfInputsThatAreDone) {
  Recycler recycler;
  chain_of_layers().run(addresses_of(recycler.inputs), {}, {.lender = &recycler});
  for (int layer = 0; layer < kLayers; ++layer) {
    EXPECT_EQ(std::ranges::count(recycler.outputs[layer], layer + 2), kSize);
  }
  EXPECT_EQ(recycler.allocations, 1);
  EXPECT_EQ(recycler.spare.size(), 1);
}

TEST(Lending, MisuseNamesItsCause) {
  struct Empty : Recycler {
    void* lend_output(size_t /*output*/) override { return nullptr; }
  } empty;
  const Program program = chain_of_layers();
  const std::vector<void*> inputs = addresses_of(empty.inputs);
  EXPECT_THAT([&] { program.run(inputs, {}, {.lender = &empty}); }, ThrowsError("is null"));
  EXPECT_THAT([&] { program.run(inputs, inputs, {.lender = &empty}); }, ThrowsError("give none"));
}

TEST(Lending, ProgramsThatTakeTurnsShareOneArena) {
  release_cached_memory();
  for (const int64_t megabytes : {4, 16, 4, 8}) {
    runtime::allocate_arena(megabytes << 20);
  }
  EXPECT_EQ(runtime::pooled_bytes(), 16 << 20);
}

}  // namespace
}  // namespace frit::test
