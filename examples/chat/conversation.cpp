#include "conversation.h"

#include <array>
#include <stdexcept>
#include <utility>

#include <fmt/format.h>

namespace chat {
namespace {

constexpr std::array kFormats = {
    Format{"<|im_start|>", "", "\n", "<|im_end|>", "\n"},
    Format{"<|start_header_id|>", "<|end_header_id|>", "\n\n", "<|eot_id|>", ""},
};

/// A vocabulary may have the markers of both formats, or of one that the model does not use.
const Format& format_of(const Language& language) {
  const std::string& source = language.chat_template;
  for (const Format& format : kFormats) {
    if (language.tokenizer.marker(format.before_role) && language.tokenizer.marker(format.end) &&
        (source.empty() || source.find(format.before_role) != std::string::npos)) {
      return format;
    }
  }
  throw std::runtime_error(
      "the model's chat format is neither ChatML nor Llama 3's. Use --raw to continue a text.");
}

/// The first system message that the template holds as one literal, or else nothing.
std::string default_system_prompt(std::string source, const Format& format) {
  for (size_t at = source.find("\\n"); at != std::string::npos; at = source.find("\\n", at)) {
    source.replace(at, 2, "\n");
  }
  const std::string header =
      fmt::format("{}system{}{}", format.before_role, format.after_role, format.gap);
  for (size_t at = source.find(header); at != std::string::npos; at = source.find(header, at + 1)) {
    const size_t first = at + header.size();
    const size_t end = source.find(format.end, first);
    const char quote = at == 0 ? '\'' : source[at - 1];
    const std::string code = {'{', '}', '\\', quote == '"' ? '"' : '\''};
    if (end != std::string::npos && end < source.find_first_of(code, first)) {
      return source.substr(first, end - first);
    }
  }
  return "";
}

}  // namespace

Conversation::Conversation(const Language& language, bool is_raw)
    : language_(language), format_(is_raw ? nullptr : &format_of(language)) {}

std::vector<Token> Conversation::turn(const std::string& said) {
  const text::Tokenizer& tokenizer = language_.tokenizer;
  const bool is_first = !std::exchange(has_begun_, true);
  std::vector<Token> tokens;
  const auto add = [&](const std::vector<Token>& more) {
    tokens.insert(tokens.end(), more.begin(), more.end());
  };
  if (is_first && tokenizer.start()) {
    tokens.push_back(*tokenizer.start());
  }
  if (format_ == nullptr) {
    add(tokenizer.encode_plain(said));
    return tokens;
  }
  const auto open = [&](std::string_view role, const std::string& content) {
    add(tokenizer.encode(fmt::format("{}{}{}", format_->before_role, role, format_->after_role)));
    add(tokenizer.encode_plain(std::string(format_->gap) + content));
  };
  const std::vector<Token> end =
      tokenizer.encode(fmt::format("{}{}", format_->end, format_->after_end));
  if (!is_first) {
    add(end);
  } else if (const std::string system = default_system_prompt(language_.chat_template, *format_);
             !system.empty()) {
    open("system", system);
    add(end);
  }
  open("user", said);
  add(end);
  open("assistant", "");
  return tokens;
}

}  // namespace chat
