#include "tokenizer.h"

#include <stdexcept>

#include "words.h"

namespace gpt2 {

Tokenizer::Tokenizer(Vocabulary vocabulary)
    : tokens_(std::move(vocabulary.tokens)), markers_(std::move(vocabulary.markers)) {
  for (const auto* table : {&tokens_, &markers_}) {
    for (const auto& [bytes, token] : *table) {
      bytes_[token] = bytes;
    }
  }
  size_t rank = 0;
  for (const auto& [left, right] : vocabulary.merges) {
    const Merge merge{rank++, token_of(left), token_of(right), token_of(left + right)};
    merges_[{merge.left, merge.right}] = merge;
  }
}

std::vector<Token> Tokenizer::encode(std::string_view text) const {
  std::vector<Token> tokens;
  while (!text.empty()) {
    const auto [position, marker] = find_marker(text);
    for (const std::string_view word : split_words(text.substr(0, position))) {
      const std::vector<Token> pieces = encode_word(word);
      tokens.insert(tokens.end(), pieces.begin(), pieces.end());
    }
    if (!marker.empty()) {
      tokens.push_back(markers_.at(marker));
    }
    text.remove_prefix(position + marker.size());
  }
  return tokens;
}

std::string_view Tokenizer::bytes_of(Token token) const {
  const auto found = bytes_.find(token);
  return found == bytes_.end() ? std::string_view() : found->second;
}

Token Tokenizer::token_of(const std::string& bytes) const {
  const auto found = tokens_.find(bytes);
  if (found == tokens_.end()) {
    throw std::runtime_error("the vocabulary has no token for \"" + bytes + "\"");
  }
  return found->second;
}

std::vector<Token> Tokenizer::encode_word(std::string_view word) const {
  std::vector<Token> tokens;
  for (const char byte : word) {
    tokens.push_back(token_of({byte}));
  }
  while (const Merge* merge = best_merge(tokens)) {
    std::vector<Token> merged;
    for (const Token token : tokens) {
      if (!merged.empty() && merged.back() == merge->left && token == merge->right) {
        merged.back() = merge->joined;
      } else {
        merged.push_back(token);
      }
    }
    tokens = std::move(merged);
  }
  return tokens;
}

const Tokenizer::Merge* Tokenizer::best_merge(const std::vector<Token>& tokens) const {
  const Merge* best = nullptr;
  for (size_t i = 1; i < tokens.size(); ++i) {
    const auto found = merges_.find({tokens[i - 1], tokens[i]});
    if (found != merges_.end() && (best == nullptr || found->second.rank < best->rank)) {
      best = &found->second;
    }
  }
  return best;
}

std::pair<size_t, std::string> Tokenizer::find_marker(std::string_view text) const {
  size_t first_position = text.size();
  std::string first;
  for (const auto& [marker, token] : markers_) {
    const size_t position = marker.empty() ? std::string_view::npos : text.find(marker);
    if (position < first_position || (position == first_position && marker.size() > first.size())) {
      first_position = position;
      first = marker;
    }
  }
  return {first_position, first};
}

}  // namespace gpt2
