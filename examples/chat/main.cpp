// Talks with a language model: chat MODEL ["prompt"]

#include <unistd.h>

#include <algorithm>
#include <iostream>
#include <limits>
#include <optional>
#include <string>
#include <vector>

#include <fmt/format.h>
#include <CLI/CLI.hpp>

#include "conversation.h"
#include "interrupt.h"
#include "measure.h"
#include "ranks.h"
#include "sampler.h"
#include "text/utf8.h"

namespace chat {
namespace {

/// Many models allow 32,768 tokens or more, whose cache would outweigh their weights.
constexpr int64_t kLargestDefaultContext = 4096;
constexpr int64_t kPerplexityContext = 512;
constexpr int64_t kLargestContext = 1 << 24;
/// What a shell reports for a program that Ctrl-C has ended.
constexpr int kInterruptedStatus = 130;

struct Options {
  std::string model;
  std::optional<std::string> prompt;
  int64_t tokens = std::numeric_limits<int64_t>::max();
  Sampling sampling;
  std::optional<int64_t> context;
  bool is_raw = false;
  std::vector<int64_t> bench;
  std::optional<std::string> perplexity;
};

/// One line of stdout, which is ended however the answer ends.
class Answer {
 public:
  ~Answer() { std::cout << stream_.finish() << '\n' << std::flush; }
  void write(std::string_view bytes) { std::cout << stream_.push(bytes) << std::flush; }

 private:
  text::Utf8Stream stream_;
};

class Chat {
 public:
  Chat(Loaded loaded, int64_t context, const Options& options)
      : language_(std::move(loaded.language)),
        conversation_(language_, options.is_raw),
        model_(std::move(loaded.checkpoint), context),
        sampler_(options.sampling),
        most_tokens_(options.tokens) {}

  /// Streams the answer. Returns false if the context is full.
  bool reply_to(const std::string& said) {
    const std::vector<Token> turn = conversation_.turn(said);
    unread_.insert(unread_.end(), turn.begin(), turn.end());
    if (unread_.empty()) {
      throw std::runtime_error("the prompt is empty, so there is nothing to continue");
    }
    if (!has_room() && model_.length() == 0) {
      throw std::runtime_error(
          fmt::format("the prompt has {} tokens, and the context holds {}. Use a larger --context.",
                      unread_.size(), model_.capacity()));
    }
    if (!has_room()) {
      return false;
    }
    Answer answer;
    for (int64_t count = 0; count < most_tokens_ && std::cout; ++count) {
      if (!has_room()) {
        return false;
      }
      const Token token =
          from_first_rank<Token>(mesh_, {sampler_.choose(feed(model_, unread_))})[0];
      unread_.clear();
      if (language_.endings.contains(token)) {
        break;
      }
      unread_.push_back(token);
      answer.write(language_.tokenizer.bytes_of(token));
    }
    return true;
  }

 private:
  bool has_room() const { return model_.length() + std::ssize(unread_) <= model_.capacity(); }

  frit::Mesh mesh_ = frit::Mesh::world();
  Language language_;
  Conversation conversation_;
  Model model_;
  Sampler sampler_;
  int64_t most_tokens_;
  /// The end of the conversation, which is not in the model's cache yet.
  std::vector<Token> unread_;
};

/// The next line of stdin that is text and not empty.
std::optional<std::string> ask() {
  const bool is_terminal = isatty(STDIN_FILENO) != 0;
  std::string line;
  while (line.empty() && std::cin) {
    throw_if_interrupted();
    std::cerr << (is_terminal ? "> " : "");
    std::getline(std::cin, line);
    try {
      text::composed(line);
    } catch (const std::runtime_error& error) {
      fmt::print(stderr, "chat: the line is skipped: {}\n", error.what());
      line.clear();
    }
  }
  std::cerr << (is_terminal && !std::cin ? "\n" : "");
  throw_if_interrupted();
  const auto bytes = from_first_rank<uint8_t>(frit::Mesh::world(), {line.begin(), line.end()});
  return bytes.empty() ? std::nullopt : std::optional(std::string(bytes.begin(), bytes.end()));
}

void talk(Loaded loaded, const Options& options) {
  const int64_t context =
      options.context.value_or(std::min(loaded.checkpoint.context, kLargestDefaultContext));
  Chat chat(std::move(loaded), context, options);
  std::optional<std::string> said = options.prompt ? options.prompt : ask();
  while (said && chat.reply_to(*said)) {
    said = options.prompt ? std::nullopt : ask();
  }
  if (said && frit::Mesh::world().rank() == 0) {
    fmt::print(stderr, "chat: the context of {} tokens is full. --context sets its size.\n",
               context);
  }
}

void run(Options options) {
  if (frit::Mesh::world().rank() != 0 && std::freopen("/dev/null", "w", stdout) == nullptr) {
    throw std::runtime_error("cannot leave the output to the first rank");
  }
  Loaded loaded = load(options.model);
  if (!options.bench.empty()) {
    options.bench.resize(3);
    print_speeds(std::move(loaded.checkpoint), options.bench[0], options.bench[1],
                 options.bench[2]);
  } else if (options.perplexity) {
    const int64_t context = options.context.value_or(kPerplexityContext);
    fmt::print("perplexity: {:.4f}\n", perplexity(std::move(loaded), *options.perplexity, context));
  } else {
    talk(std::move(loaded), options);
  }
  if (!std::cout || std::fflush(stdout) != 0) {
    throw std::runtime_error("cannot write to stdout");
  }
}

/// CLI11's own range lets NaN through.
CLI::Validator within(double least, double most, const std::string& words) {
  const auto check = [=](const std::string& given) {
    const double value = std::strtod(given.c_str(), nullptr);
    return least <= value && value <= most ? "" : given + " is not " + words;
  };
  return {check, ""};
}

void declare(CLI::App& app, Options& options) {
  const auto not_negative = within(0, std::numeric_limits<double>::max(), "0 or more");
  app.add_option("MODEL", options.model, "A GGUF file or a Hugging Face folder")
      ->required()
      ->check(CLI::ExistingPath);
  auto* prompt = app.add_option("PROMPT", options.prompt,
                                "Without one, each line of stdin is a turn. If it starts with a "
                                "dash, put -- before it");
  app.add_option("--tokens", options.tokens, "The most tokens in an answer")->check(not_negative);
  app.add_option("--temperature", options.sampling.temperature, "0 takes the likeliest token")
      ->check(not_negative)
      ->capture_default_str();
  app.add_option("--top-p", options.sampling.top_p,
                 "Draws from the likeliest tokens up to this sum")
      ->check(within(0, 1, "from 0 to 1"))
      ->capture_default_str();
  app.add_option("--seed", options.sampling.seed, "Makes the draws repeatable");
  app.add_option("--context", options.context,
                 "Tokens in the cache. By default the model's own limit, up to 4096")
      ->check(CLI::Range(int64_t{1}, kLargestContext).description(""));
  app.add_flag("--raw", options.is_raw, "Continues the text, with no chat format");
  auto* bench = app.add_option("--bench", options.bench,
                               "Times a prompt of P tokens and the decoding of N, after DEPTH")
                    ->option_text("P,N[,DEPTH]")
                    ->delimiter(',')
                    ->expected(2, 3)
                    ->check(CLI::Range(int64_t{0}, kLargestContext))
                    ->excludes(prompt);
  app.add_option("--perplexity", options.perplexity,
                 "Scores a text in chunks of --context tokens, by default 512")
      ->option_text("FILE")
      ->check(CLI::ExistingFile)
      ->excludes(prompt, bench);
}

}  // namespace
}  // namespace chat

int main(int argc, char** argv) {
  chat::Options options;
  CLI::App app("Answers with Llama, Qwen2 or Qwen3.");
  chat::declare(app, options);
  CLI11_PARSE(app, argc, argv);

  try {
    chat::catch_interrupts();
    chat::run(std::move(options));
  } catch (const chat::Interrupted&) {
    return chat::kInterruptedStatus;
  } catch (const std::exception& error) {
    fmt::print(stderr, "chat: {}\n", error.what());
    return 1;
  }
  return 0;
}
