#include "decoder.h"

#include <algorithm>
#include <cstdlib>
#include <set>

#include <frit/frit.h>

#include "text/tests/support.h"

namespace gpt2 {
namespace {

using text::fails_with;
using text::FolderTest;

using frit::Tensor;
using Weights = std::map<std::string, Tensor>;

constexpr int kLetters = 26;
constexpr int kContext = 20;
constexpr int kWidth = 12;
constexpr Config kConfig{.layers = 2, .heads = 3};

Weights random_weights() {
  frit::manual_seed(1);
  Weights weights = {{"wte.weight", frit::randn({kLetters, kWidth})},
                     {"wpe.weight", frit::randn({kContext, kWidth})}};
  const auto add_layer = [&](const std::string& name, const frit::Shape& shape) {
    weights[name + ".weight"] = frit::randn(shape) * 0.5;
    weights[name + ".bias"] = frit::randn({shape.back()}) * 0.1;
  };
  for (const std::string block : {"h.0.", "h.1."}) {
    add_layer(block + "ln_1", {kWidth});
    add_layer(block + "attn.c_attn", {kWidth, 3 * kWidth});
    add_layer(block + "attn.c_proj", {kWidth, kWidth});
    add_layer(block + "ln_2", {kWidth});
    add_layer(block + "mlp.c_fc", {kWidth, 4 * kWidth});
    add_layer(block + "mlp.c_proj", {4 * kWidth, kWidth});
  }
  add_layer("ln_f", {kWidth});
  for (const auto& [name, weight] : weights) {
    eval(weight);
  }
  return weights;
}

/// The logits after every position, with no cache and one head at a time.
Tensor recompute(const Weights& weights, const std::vector<Token>& tokens) {
  const auto normalize = [&](const std::string& name, const Tensor& x) {
    return layer_norm(x, weights.at(name + ".weight"), weights.at(name + ".bias"));
  };
  const auto project = [&](const std::string& name, const Tensor& x) {
    return matmul(x, weights.at(name + ".weight")) + weights.at(name + ".bias");
  };
  const int64_t count = std::ssize(tokens);
  const Tensor hide_future = triu(frit::full({count, count}, -1e9), 1);
  Tensor x = take(weights.at("wte.weight"), frit::tensor(tokens), 0) +
             slice(weights.at("wpe.weight"), 0, 0, count);
  for (const std::string block : {"h.0.", "h.1."}) {
    const auto parts = split(project(block + "attn.c_attn", normalize(block + "ln_1", x)), 4, 1);
    std::vector<Tensor> heads(3);
    for (int head = 0; head < 3; ++head) {
      const Tensor scores = matmul(parts[head], transpose(parts[3 + head])) / 2 + hide_future;
      heads[head] = matmul(softmax(scores), parts[6 + head]);
    }
    x += project(block + "attn.c_proj", concat(heads, 1));
    const Tensor hidden = project(block + "mlp.c_fc", normalize(block + "ln_2", x));
    x += project(block + "mlp.c_proj", gelu(hidden, "tanh"));
  }
  return matmul(normalize("ln_f", x), transpose(weights.at("wte.weight")));
}

int64_t resident_bytes() {
  int64_t mapped_pages = 0;
  int64_t resident_pages = 0;
  EXPECT_TRUE(std::ifstream("/proc/self/statm") >> mapped_pages >> resident_pages);
  return resident_pages * getpagesize();
}

class TinyModel : public FolderTest {
 protected:
  /// The prompt and all that the model has room to add.
  std::vector<Token> decode() const {
    std::vector<Token> tokens = prompt;
    Decoder decoder(model, prompt, room);
    std::generate_n(std::back_inserter(tokens), room, [&] { return decoder.next(); });
    return tokens;
  }

  /// Writes the model as a download holds it, with the letters from a to z as its tokens.
  void save(const std::string& prefix, Token end_of_text) const {
    Weights named;
    for (const auto& [name, weight] : weights) {
      named[prefix + name] = weight;
    }
    frit::save_safetensors(folder / "model.safetensors", named);
    const std::string sizes = R"("n_layer": 2, "n_head": 3, "layer_norm_epsilon": 1e-5)";
    write("config.json", "{" + sizes + ", \"eos_token_id\": " + std::to_string(end_of_text) + "}");
    std::string spellings;
    for (Token token = 0; token < kLetters; ++token) {
      spellings += ",\"" + letters({token}) + "\": " + std::to_string(token);
    }
    write("vocab.json", "{" + spellings.substr(1) + "}");
    write("merges.txt", "");
  }

  /// What the program prints on stdout.
  std::string run_program() const {
    const std::string command = "'" GPT2_PROGRAM "' '" + folder.string() + "' " + letters(prompt) +
                                " --tokens " + std::to_string(room);
    testing::internal::CaptureStdout();
    const int status = std::system(command.c_str());  // NOLINT(bugprone-command-processor)
    std::string text = testing::internal::GetCapturedStdout();
    EXPECT_EQ(status, 0);
    return text;
  }

  static std::string letters(const std::vector<Token>& tokens) {
    std::string text;
    for (const Token token : tokens) {
      text += static_cast<char>('a' + token);
    }
    return text;
  }

  Weights weights = random_weights();
  Model model{kConfig, weights};
  std::vector<Token> prompt = {5, 17, 8, 19};
  int64_t room = kContext - std::ssize(prompt) + 1;
};

TEST_F(TinyModel, CachedLogitsEqualRecomputedOnesAndTheCacheStaysInPlace) {
  const std::vector<Token> tokens = {5, 17, 8, 19, 0, 25, 25, 3, 11};
  const Tensor expected = recompute(weights, tokens);
  eval(expected);
  Cache cache = model.empty_cache(16);
  std::set<const void*> addresses;
  for (int64_t start = 0, end = 4; end <= std::ssize(tokens); start = end++) {
    const std::vector<Token> unread(tokens.begin() + start, tokens.begin() + end);
    const Tensor logits = model.read(frit::tensor(unread), start, cache);
    eval(logits);
    EXPECT_LT(max(abs(logits - expected[end - 1])).item<float>(), 1e-4) << "after " << end;
    for (const auto& [keys, values] : cache) {
      addresses.insert({keys.raw_data(), values.raw_data()});
    }
  }
  EXPECT_EQ(addresses.size(), 2 * cache.size());
}

TEST_F(TinyModel, DecodingPicksTheTokensThatRecomputingDoes) {
  const std::vector<Token> tokens = decode();
  const std::vector<Token> added(tokens.end() - room, tokens.end());
  ASSERT_GT(std::set(added.begin(), added.end()).size(), 3U) << "too dull a text to tell much";
  const Tensor logits = recompute(weights, {tokens.begin(), tokens.end() - 1});
  EXPECT_EQ(added, argmax(slice(logits, 0, -room), 1).to_vector<Token>());
}

TEST_F(TinyModel, ALongTextStopsCompilingAfterFourTokensAndItsMemoryStaysFlat) {
  constexpr int kTokens = 500;
  weights["wpe.weight"] = frit::randn({kTokens + kContext, kWidth});
  eval(weights["wpe.weight"]);
  const Model long_model(kConfig, weights);
  Decoder decoder(long_model, prompt, kTokens);
  for (int i = 0; i < 4; ++i) {
    decoder.next();
  }
  const frit::Stats warm = frit::stats();
  [[maybe_unused]] const int64_t warm_bytes = resident_bytes();
  for (int i = 4; i < kTokens; ++i) {
    decoder.next();
  }
  EXPECT_EQ(frit::stats().kernels_compiled, warm.kernels_compiled);
  EXPECT_EQ(frit::stats().compile_seconds, warm.compile_seconds);
  // Keeping the graph, the program or the cache of each step would take tens of megabytes.
#ifndef __SANITIZE_ADDRESS__  // which holds on to freed memory
  EXPECT_LT(resident_bytes() - warm_bytes, 1 << 20);
#endif
}

TEST_F(TinyModel, TheProgramPrintsTheTextUpToItsEnd) {
  const std::vector<Token> tokens = decode();
  const std::string text = letters(tokens);
  save("", kLetters);
  EXPECT_EQ(run_program(), text + "\n");

  const size_t middle = prompt.size() + room / 2;
  save("transformer.", tokens[middle]);
  EXPECT_EQ(run_program(), text.substr(0, text.find(text[middle], prompt.size())) + "\n");
}

TEST_F(TinyModel, RefusesPromptsThatDoNotFit) {
  const auto start = [&](size_t length, int64_t count) {
    return [=, this] { return Decoder(model, std::vector<Token>(length), count); };
  };
  EXPECT_TRUE(fails_with("the prompt is empty", start(0, 1)));
  EXPECT_TRUE(fails_with("ask for at most 17 tokens", start(4, 18)));
  EXPECT_TRUE(fails_with("has 21 tokens and the model reads at most 20", start(21, 1)));
}

TEST_F(TinyModel, NamesWhatIsMissingOrUnsupported) {
  const auto load = [&] { load_model(folder); };
  EXPECT_TRUE(fails_with("config.json", load));
  save("other.", 0);
  EXPECT_TRUE(fails_with("no tensor named wte.weight", load));
  remove(folder / "model.safetensors");
  EXPECT_TRUE(fails_with("model.safetensors", load));
  write("config.json", R"({"activation_function": "relu"})");
  EXPECT_TRUE(fails_with("activation_function is \"relu\"", load));
  EXPECT_TRUE(fails_with("of 5 heads", [&] { return Model({.layers = 2, .heads = 5}, weights); }));
}

}  // namespace
}  // namespace gpt2
