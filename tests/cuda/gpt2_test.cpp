#include <set>

#include "cuda/on_gpu.h"
#include "decoder.h"
#include "frit/frit.h"

namespace frit::test {
namespace {

constexpr int kVocabulary = 101;
constexpr int kContext = 24;
constexpr int kWidth = 48;

/// Decodes until the context is full, with the same random weights on each device.
std::vector<gpt2::Token> tokens_on(Device device) {
  const ScopedSettings settings({.device = device});
  std::map<std::string, Tensor> weights;
  const auto add = [&](const std::string& name, const Shape& shape, double bound) {
    weights[name] =
        random_input(shape, DType::Float32, {.low = -bound, .high = bound, .seed = weights.size()});
  };
  const auto add_layer = [&](const std::string& name, const Shape& shape) {
    add(name + ".weight", shape, 0.5);
    add(name + ".bias", {shape.back()}, 0.1);
  };
  add("wte.weight", {kVocabulary, kWidth}, 1);
  add("wpe.weight", {kContext, kWidth}, 1);
  for (const std::string block : {"h.0.", "h.1."}) {
    add_layer(block + "ln_1", {kWidth});
    add_layer(block + "attn.c_attn", {kWidth, 3 * kWidth});
    add_layer(block + "attn.c_proj", {kWidth, kWidth});
    add_layer(block + "ln_2", {kWidth});
    add_layer(block + "mlp.c_fc", {kWidth, 4 * kWidth});
    add_layer(block + "mlp.c_proj", {4 * kWidth, kWidth});
  }
  add_layer("ln_f", {kWidth});

  const gpt2::Model model({.layers = 2, .heads = 3}, weights);
  const std::vector<gpt2::Token> prompt{5, 17, 88, 19, 100, 0, 42};
  std::vector<gpt2::Token> tokens(kContext - prompt.size());
  gpt2::Decoder decoder(model, prompt, std::ssize(tokens));
  std::ranges::generate(tokens, [&] { return decoder.next(); });
  return tokens;
}

using SmallGpt2 = OnGpu;

TEST_F(SmallGpt2, GivesTheTokensThatTheCpuDoes) {
  const std::vector<gpt2::Token> expected = tokens_on(Device::cpu());
  ASSERT_GT(std::set(expected.begin(), expected.end()).size(), 5U)
      << "too dull a text to tell much";
  EXPECT_EQ(tokens_on(Device::cuda()), expected);
  EXPECT_TRUE(simulator == nullptr || !launched_source.empty());
}

}  // namespace
}  // namespace frit::test
