#pragma once

#include <cstdint>
#include <filesystem>
#include <string>
#include <unordered_map>
#include <utility>
#include <vector>

namespace gpt2 {

using Token = int64_t;

/// What a tokenizer's files say, with every token as its plain bytes.
struct Vocabulary {
  std::unordered_map<std::string, Token> tokens;
  /// Pairs of neighbours that join into one token. An earlier pair joins first.
  std::vector<std::pair<std::string, std::string>> merges;
  /// Texts such as "<|endoftext|>", which are one token wherever they appear.
  std::unordered_map<std::string, Token> markers;
};

/// Reads the folder's tokenizer.json, or else its vocab.json and merges.txt.
Vocabulary load_vocabulary(const std::filesystem::path& folder);

}  // namespace gpt2
