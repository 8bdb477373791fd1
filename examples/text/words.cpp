#include "words.h"

#include <array>
#include <memory>
#include <stdexcept>
#include <string>

#include <fmt/format.h>
#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>

namespace text {
namespace {

/// Each matches at every position. White space is spelled out because PCRE2's `\s` takes in U+180E
/// too, and that of transformers does not.
std::string expression_of(WordPattern pattern) {
  constexpr std::string_view kGpt2 =
      R"('(?:[stmd]|re|ve|ll)| ?\p{{L}}+|{number}| ?[^{space}\p{{L}}\p{{N}}]+)"
      R"(|[{space}]+(?![^{space}{ends_text}])|[{space}]+)";
  constexpr std::string_view kLlama3 =
      R"('(?i:[stmd]|re|ve|ll)|[^\r\n\p{{L}}\p{{N}}]?\p{{L}}+|{number})"
      R"(| ?[^{space}\p{{L}}\p{{N}}]+[\r\n]*|[{space}]*[\r\n]+|[{space}]+(?![^{space}])|[{space}]+)";
  const auto fill = [](std::string_view form, const char* number, const char* ends_text = "") {
    return fmt::format(fmt::runtime(form), fmt::arg("space", R"(\t-\r\x85\p{Z})"),
                       fmt::arg("number", number), fmt::arg("ends_text", ends_text));
  };
  if (pattern == WordPattern::Gpt2) {
    return fill(kGpt2, R"( ?\p{N}+)");
  }
  if (pattern == WordPattern::SmolLm) {
    // It cuts out each digit first, so what comes before a digit is at the end of its text.
    return fill(kGpt2, R"(\p{N})", R"(\p{N})");
  }
  return fill(kLlama3, pattern == WordPattern::Llama3 ? R"(\p{N}{1,3})" : R"(\p{N})");
}

using Pattern = std::unique_ptr<pcre2_code, void (*)(pcre2_code*)>;
using Match = std::unique_ptr<pcre2_match_data, void (*)(pcre2_match_data*)>;

PCRE2_SPTR code_units(std::string_view text) { return reinterpret_cast<PCRE2_SPTR>(text.data()); }

[[noreturn]] void throw_pcre2_error(int code) {
  std::array<char, 256> message{};
  pcre2_get_error_message(code, reinterpret_cast<PCRE2_UCHAR*>(message.data()), message.size());
  const bool is_utf8_error = PCRE2_ERROR_UTF8_ERR21 <= code && code <= PCRE2_ERROR_UTF8_ERR1;
  const std::string cause = is_utf8_error ? "the text is not valid UTF-8" : "cannot split the text";
  throw std::runtime_error(cause + " (" + message.data() + ")");
}

Pattern compile(WordPattern kind) {
  const std::string expression = expression_of(kind);
  int error = 0;
  PCRE2_SIZE error_offset = 0;
  Pattern pattern(pcre2_compile(code_units(expression), expression.size(), PCRE2_UTF | PCRE2_UCP,
                                &error, &error_offset, nullptr),
                  pcre2_code_free);
  if (!pattern) {
    throw_pcre2_error(error);
  }
  return pattern;
}

}  // namespace

std::vector<std::string_view> split_words(std::string_view text, WordPattern pattern) {
  static const std::array patterns = {compile(WordPattern::Gpt2), compile(WordPattern::SmolLm),
                                      compile(WordPattern::Llama3), compile(WordPattern::Qwen2)};
  const pcre2_code* code = patterns.at(static_cast<size_t>(pattern)).get();
  const Match match(pcre2_match_data_create(1, nullptr), pcre2_match_data_free);
  std::vector<std::string_view> words;
  for (size_t start = 0; start < text.size(); start += words.back().size()) {
    // The first match validates the whole text.
    const uint32_t options = start == 0 ? 0 : PCRE2_NO_UTF_CHECK;
    const int result =
        pcre2_match(code, code_units(text), text.size(), start, options, match.get(), nullptr);
    if (result < 0) {
      throw_pcre2_error(result);
    }
    const size_t end = pcre2_get_ovector_pointer(match.get())[1];
    words.push_back(text.substr(start, end - start));
  }
  return words;
}

}  // namespace text
