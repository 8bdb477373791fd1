#pragma once

#include <string_view>
#include <vector>

namespace text {

enum class WordPattern { Gpt2, SmolLm, Llama3, Qwen2 };

/// Cuts text into the pieces that no token crosses. Throws if the text is not valid UTF-8.
/// PCRE2's version of Unicode says what is a letter or a number: a newer character is neither.
///
///   "It's  42!"  ->  "It", "'s", " ", " 42", "!"
std::vector<std::string_view> split_words(std::string_view text,
                                          WordPattern pattern = WordPattern::Gpt2);

}  // namespace text
