/// What a tokenizer's files say, with every token as its plain bytes.
#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include <frit/gguf.h>

#include "words.h"

namespace text {

using Token = int64_t;

/// The bytes of each token, and back. A standard hash map would be several times as large.
class TokenTable {
 public:
  explicit TokenTable(std::vector<std::string> bytes);

  /// These need not be whole characters. A token outside the table has none.
  std::string_view bytes_of(Token token) const;
  /// The first token with these bytes.
  std::optional<Token> find(std::string_view bytes) const;

 private:
  /// The slot that holds these bytes' token, or else the vacant one where it belongs.
  size_t slot_of(std::string_view bytes) const;

  std::vector<std::string> bytes_;
  std::vector<int32_t> slots_;
};

/// Two neighbours that join into one token. A lower rank joins first.
struct Merge {
  int32_t left;
  int32_t right;
  int32_t joined;
  int32_t rank;
};

struct Vocabulary {
  TokenTable table;
  std::vector<Merge> merges;
  /// Control tokens such as "<|endoftext|>", and other added tokens such as "<think>".
  std::vector<Token> markers;
  WordPattern word_pattern = WordPattern::Gpt2;
  /// Whether text is first put in Unicode's normal form C.
  bool composes = false;
  /// Whether a word that is in the table is one token, whatever the merges would make of it.
  bool keeps_whole_words = false;
  /// The token that the model expects before any text.
  std::optional<Token> start;

  /// Takes two spellings with a space between them, and ranks them last.
  void add_merge(std::string_view pair);
};

/// The files spell each byte as one visible character, such as "Ġ" for a space.
std::string bytes_spelled_by(std::string_view spelling);

/// Reads the folder's tokenizer.json, or else its vocab.json and merges.txt. Both functions refuse
/// by name all but the byte-level tokenizers of GPT-2, SmolLM, Llama 3 and Qwen2.
Vocabulary load_vocabulary(const std::filesystem::path& folder);
Vocabulary vocabulary_of(const frit::Gguf& file);

}  // namespace text
