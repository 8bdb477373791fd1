#pragma once

#include <map>
#include <string>
#include <string_view>
#include <unordered_map>
#include <utility>
#include <vector>

#include "vocabulary.h"

namespace gpt2 {

/// Byte-pair encoding: a word starts as one token a byte, and neighbours join in order of rank.
class Tokenizer {
 public:
  explicit Tokenizer(Vocabulary vocabulary);

  /// Throws if the text is not valid UTF-8.
  std::vector<Token> encode(std::string_view text) const;
  /// These need not be whole characters. A token outside the vocabulary has none.
  std::string_view bytes_of(Token token) const;

 private:
  struct Merge {
    size_t rank;
    Token left;
    Token right;
    Token joined;
  };

  Token token_of(const std::string& bytes) const;
  std::vector<Token> encode_word(std::string_view word) const;
  const Merge* best_merge(const std::vector<Token>& tokens) const;
  /// The position and text of the first marker, or the end and no text.
  std::pair<size_t, std::string> find_marker(std::string_view text) const;

  std::unordered_map<std::string, Token> tokens_;
  std::unordered_map<std::string, Token> markers_;
  std::unordered_map<Token, std::string> bytes_;
  std::map<std::pair<Token, Token>, Merge> merges_;
};

}  // namespace gpt2
