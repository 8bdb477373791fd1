#include "measure.h"

#include <algorithm>
#include <chrono>
#include <cmath>
#include <random>

#include <fmt/format.h>

#include "interrupt.h"
#include "model.h"
#include "text/files.h"

namespace chat {
namespace {

constexpr int kRepeats = 5;
/// The logits of so many tokens take 78 MB with Qwen's vocabulary.
constexpr int64_t kScoredAtOnce = 128;

std::vector<Token> random_tokens(const Model& model, int64_t count, std::mt19937& random) {
  std::uniform_int_distribution<Token> any(0, model.vocabulary_size() - 1);
  std::vector<Token> tokens(count);
  std::ranges::generate(tokens, [&] { return any(random); });
  return tokens;
}

/// Tokens a second when `count` are read, `step` at a time. It leaves the cache as it was.
double speed_of(Model& model, int64_t count, int64_t step, std::mt19937& random) {
  const int64_t depth = model.length();
  double sum = 0;
  for (int run = 0; run <= kRepeats; ++run) {
    const std::vector<Token> tokens = random_tokens(model, count, random);
    const auto start = std::chrono::steady_clock::now();
    for (int64_t first = 0; first < count; first += step) {
      feed(model, std::span(tokens).subspan(first, step));
    }
    const std::chrono::duration<double> elapsed = std::chrono::steady_clock::now() - start;
    sum += run == 0 ? 0 : count / elapsed.count();
    model.rewind(depth);
  }
  return sum / kRepeats;
}

/// Minus the logarithm of the token's probability.
double surprise(std::span<const float> logits, Token token) {
  if (token >= std::ssize(logits)) {
    throw std::runtime_error(fmt::format("the model has no weights for the token {}", token));
  }
  const float largest = std::ranges::max(logits);
  double total = 0;
  for (const float logit : logits) {
    total += std::exp(logit - largest);
  }
  return std::log(total) + largest - logits[token];
}

/// The mean surprise of the tokens that follow the middle one.
double score(Model& model, std::span<const Token> chunk) {
  const int64_t middle = std::ssize(chunk) / 2;
  const int64_t last = std::ssize(chunk) - 1;
  const int64_t width = model.vocabulary_size();
  model.rewind(0);
  feed(model, chunk.first(middle));
  double sum = 0;
  for (int64_t first = middle; first < last; first += kScoredAtOnce) {
    throw_if_interrupted();
    const int64_t count = std::min(kScoredAtOnce, last - first);
    const std::vector<float> logits = model.read(chunk.subspan(first, count), count);
    for (int64_t row = 0; row < count; ++row) {
      sum += surprise(std::span(logits).subspan(row * width, width), chunk[first + row + 1]);
    }
  }
  return sum / (last - middle);
}

}  // namespace

void print_speeds(Checkpoint checkpoint, int64_t prompt, int64_t decoded, int64_t depth) {
  Model model(std::move(checkpoint), depth + std::max<int64_t>({prompt, decoded, 1}));
  std::mt19937 random(depth);
  feed(model, random_tokens(model, depth, random));
  if (prompt > 0) {
    fmt::print("prompt: {:.2f} tokens/s\n", speed_of(model, prompt, prompt, random));
  }
  if (decoded > 0) {
    fmt::print("decode: {:.2f} tokens/s\n", speed_of(model, decoded, 1, random));
  }
}

double perplexity(Loaded loaded, const std::filesystem::path& file, int64_t context) {
  if (context < 3) {
    throw std::runtime_error("--perplexity needs a --context of at least 3");
  }
  std::string contents = text::read_text(file);
  if (contents.ends_with('\n')) {
    contents.pop_back();
  }
  const std::optional<Token> start = loaded.language.tokenizer.start();
  std::vector<Token> tokens = loaded.language.tokenizer.encode_plain(contents);
  if (start) {
    tokens.insert(tokens.begin(), *start);
  }
  const int64_t chunks = std::ssize(tokens) / context;
  if (chunks == 0) {
    throw std::runtime_error(fmt::format(
        "{} has {} tokens, and one chunk takes {}. Use more text or a smaller --context.",
        file.string(), tokens.size(), context));
  }
  Model model(std::move(loaded.checkpoint), context);
  double sum = 0;
  for (int64_t index = 0; index < chunks; ++index) {
    const std::span<Token> chunk = std::span(tokens).subspan(index * context, context);
    chunk.front() = start.value_or(chunk.front());
    sum += score(model, chunk);
  }
  return std::exp(sum / chunks);
}

}  // namespace chat
