// Reads a vocabulary from the metadata of a GGUF file.

#include <map>

#include "metadata.h"
#include "vocabulary.h"

namespace text {
namespace {

using List = std::vector<frit::Gguf::Value>;

/// The values of tokenizer.ggml.token_type that matter here. Unused tokens only pad the table.
enum class TokenType : int64_t { Unknown = 2, Control = 3, UserDefined = 4, Unused = 5 };

WordPattern read_word_pattern(const frit::Gguf& file) {
  const auto& model = metadata_of<std::string>(file, "tokenizer.ggml.model");
  if (model != "gpt2") {
    throw std::runtime_error("the tokenizer \"" + model +
                             "\" is not supported. Only byte-level BPE (gpt2) is.");
  }
  const std::map<std::string, WordPattern> known = {{"gpt-2", WordPattern::Gpt2},
                                                    {"smollm", WordPattern::SmolLm},
                                                    {"llama-bpe", WordPattern::Llama3},
                                                    {"qwen2", WordPattern::Qwen2}};
  const auto& name = metadata_of<std::string>(file, "tokenizer.ggml.pre");
  if (!known.contains(name)) {
    throw std::runtime_error("the pre-tokenizer \"" + name +
                             "\" is not supported. Only gpt-2, smollm, llama-bpe and qwen2 are.");
  }
  return known.at(name);
}

Vocabulary read_tokens(const frit::Gguf& file) {
  const std::string tokens_key = "tokenizer.ggml.tokens";
  const std::string types_key = "tokenizer.ggml.token_type";
  const List& tokens = metadata_of<List>(file, tokens_key);
  const List& types = metadata_of<List>(file, types_key);
  if (types.size() != tokens.size()) {
    throw std::runtime_error("the file's " + types_key + " is not as long as its " + tokens_key);
  }
  std::vector<std::string> bytes(tokens.size());
  std::vector<Token> markers;
  for (Token token = 0; token < std::ssize(tokens); ++token) {
    const auto& spelling = value_as<std::string>(tokens[token], tokens_key);
    const TokenType type{value_as<int64_t>(types[token], types_key)};
    if (type == TokenType::Unknown || type == TokenType::Control ||
        type == TokenType::UserDefined) {
      markers.push_back(token);
      bytes[token] = spelling;
    } else if (type != TokenType::Unused) {
      bytes[token] = bytes_spelled_by(spelling);
    }
  }
  return {.table = TokenTable(std::move(bytes)), .markers = std::move(markers)};
}

}  // namespace

Vocabulary vocabulary_of(const frit::Gguf& file) {
  const WordPattern pattern = read_word_pattern(file);
  Vocabulary vocabulary = read_tokens(file);
  // The file gives only the name of the pre-tokenizer, which implies the rest.
  vocabulary.word_pattern = pattern;
  vocabulary.composes = pattern == WordPattern::Qwen2;
  vocabulary.keeps_whole_words = pattern == WordPattern::Llama3;
  if (metadata_or(file, "tokenizer.ggml.add_bos_token", pattern == WordPattern::Llama3)) {
    vocabulary.start = metadata_of<int64_t>(file, "tokenizer.ggml.bos_token_id");
  }
  const std::string merges_key = "tokenizer.ggml.merges";
  const List& merges = metadata_of<List>(file, merges_key);
  vocabulary.merges.reserve(merges.size());
  for (const frit::Gguf::Value& merge : merges) {
    vocabulary.add_merge(value_as<std::string>(merge, merges_key));
  }
  return vocabulary;
}

}  // namespace text
