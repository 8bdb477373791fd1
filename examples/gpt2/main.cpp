// Continues a text with GPT-2: gpt2 MODEL_DIR "prompt" --tokens 40

#include <chrono>
#include <iostream>
#include <limits>
#include <string>
#include <vector>

#include <fmt/format.h>
#include <frit/runtime.h>
#include <CLI/CLI.hpp>

#include "decoder.h"
#include "text/tokenizer.h"
#include "text/utf8.h"

namespace {

/// When a token was ready, counted from the start of decoding, and frit's counters at that time.
struct Progress {
  double seconds;
  frit::Stats stats;
};

/// Streams the continuation to stdout. It ends early with the end-of-text token, which has no text.
std::vector<Progress> continue_text(gpt2::Decoder& decoder, const text::Tokenizer& tokenizer,
                                    int count, gpt2::Token end_of_text) {
  std::vector<Progress> progress;
  text::Utf8Stream stream;
  const auto start = std::chrono::steady_clock::now();
  for (int i = 0; i < count; ++i) {
    const gpt2::Token token = decoder.next();
    const std::chrono::duration<double> elapsed = std::chrono::steady_clock::now() - start;
    progress.push_back({elapsed.count(), frit::stats()});
    if (token == end_of_text) {
      break;
    }
    std::cout << stream.push(tokenizer.bytes_of(token)) << std::flush;
  }
  std::cout << stream.finish() << '\n' << std::flush;
  return progress;
}

void print_speed(const std::vector<Progress>& progress) {
  // The first token compiles the prompt's program, and the fourth the one for all later lengths.
  constexpr size_t kCompilingTokens = 4;
  const Progress& last = progress.back();
  if (progress.size() > kCompilingTokens) {
    const Progress& warm = progress[kCompilingTokens - 1];
    fmt::print(stderr, "decoding: {:.1f} tokens/s after the first {}, with {} kernels compiled\n",
               (progress.size() - kCompilingTokens) / (last.seconds - warm.seconds),
               kCompilingTokens, last.stats.kernels_compiled - warm.stats.kernels_compiled);
  }
  fmt::print(stderr,
             "in all: {} tokens in {:.2f} s, {:.1f} tokens/s; compiling {} kernels took {:.2f} s\n",
             progress.size(), last.seconds, progress.size() / last.seconds,
             last.stats.kernels_compiled, last.stats.compile_seconds);
}

void print_arena(const char* program, const frit::Stats& stats) {
  fmt::print(stderr, "arena of {}: {} bytes, lower bound {}\n", program, stats.arena_bytes,
             stats.arena_lower_bound);
}

void run(const std::string& folder, const std::string& prompt, int count) {
  const gpt2::Model model = gpt2::load_model(folder);
  const text::Tokenizer tokenizer(text::load_vocabulary(folder));
  gpt2::Decoder decoder(model, tokenizer.encode(prompt), count);

  std::cout << prompt << std::flush;
  const auto progress = continue_text(decoder, tokenizer, count, model.config().end_of_text);
  if (progress.empty()) {
    return;
  }
  print_speed(progress);
  print_arena("the prompt", progress.front().stats);
  if (progress.size() > 1) {
    print_arena("a token", progress.back().stats);
  }
}

}  // namespace

int main(int argc, char** argv) {
  std::string folder;
  std::string prompt;
  int count = 40;
  CLI::App app("Continues a text with GPT-2, taking the likeliest token each time.");
  app.add_option("MODEL_DIR", folder, "Holds config.json, model.safetensors and tokenizer.json")
      ->required()
      ->check(CLI::ExistingDirectory);
  app.add_option("prompt", prompt, "The text. If it starts with a dash, put -- before it")
      ->required();
  app.add_option("--tokens", count, "The most tokens to add")
      ->check(CLI::Range(0, std::numeric_limits<int>::max()).description(""))
      ->capture_default_str();
  CLI11_PARSE(app, argc, argv);

  try {
    run(folder, prompt, count);
  } catch (const std::exception& error) {
    std::cerr << "gpt2: " << error.what() << '\n';
    return 1;
  }
  return 0;
}
