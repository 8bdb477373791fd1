#pragma once

#include <array>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "vocabulary.h"

namespace text {

/// Byte-pair encoding: a word starts as one token a byte, and neighbours join in order of rank.
/// A byte that has no token is dropped, as it is in transformers.
class Tokenizer {
 public:
  explicit Tokenizer(Vocabulary vocabulary);

  /// A marker is one token wherever it appears. Throws if the text is not valid UTF-8.
  std::vector<Token> encode(std::string_view text) const;
  /// For text that must not steer the model: a marker is spelled out like any other text.
  std::vector<Token> encode_plain(std::string_view text) const;
  /// These need not be whole characters. A token outside the vocabulary has none.
  std::string_view bytes_of(Token token) const { return vocabulary_.table.bytes_of(token); }
  std::optional<Token> marker(std::string_view text) const;
  /// The token that the model expects before any text. Encoding does not add it.
  std::optional<Token> start() const { return vocabulary_.start; }

 private:
  const Merge* merge_of(Token left, Token right) const;
  void append_word(std::string_view word, std::vector<Token>& tokens) const;
  /// The longest marker with which the text starts.
  std::optional<Token> leading_marker(std::string_view text) const;

  /// Its merges are sorted by their pairs, and none of them makes a marker.
  Vocabulary vocabulary_;
  std::map<std::string, Token, std::less<>> markers_;
  std::array<std::optional<Token>, 256> byte_tokens_;
};

}  // namespace text
