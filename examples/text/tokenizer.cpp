#include "tokenizer.h"

#include <algorithm>
#include <queue>
#include <unordered_set>
#include <utility>

#include "utf8.h"
#include "words.h"

namespace text {
namespace {

constexpr int64_t kNone = -1;

/// One token of a word, in a linked list. A piece that has joined its left neighbour has none.
struct Piece {
  Token token;
  int64_t previous;
  int64_t next;
};

int64_t key_of(Token left, Token right) { return left << 32 | right; }

constexpr auto kPairOf = [](const Merge& merge) { return key_of(merge.left, merge.right); };

}  // namespace

Tokenizer::Tokenizer(Vocabulary vocabulary) : vocabulary_(std::move(vocabulary)) {
  const std::unordered_set<Token> markers(vocabulary_.markers.begin(), vocabulary_.markers.end());
  for (const Token token : vocabulary_.markers) {
    if (!bytes_of(token).empty()) {
      markers_.emplace(bytes_of(token), token);
    }
  }
  std::erase_if(vocabulary_.merges,
                [&](const Merge& merge) { return markers.contains(merge.joined); });
  std::ranges::sort(vocabulary_.merges, {}, kPairOf);
  for (size_t byte = 0; byte < byte_tokens_.size(); ++byte) {
    byte_tokens_[byte] = vocabulary_.table.find(std::string(1, static_cast<char>(byte)));
  }
}

std::vector<Token> Tokenizer::encode(std::string_view text) const {
  std::vector<Token> tokens;
  while (!text.empty()) {
    size_t length = 0;
    std::optional<Token> marker;
    for (; length < text.size(); ++length) {
      marker = leading_marker(text.substr(length));
      if (marker) {
        break;
      }
    }
    const std::vector<Token> plain = encode_plain(text.substr(0, length));
    tokens.insert(tokens.end(), plain.begin(), plain.end());
    if (marker) {
      tokens.push_back(*marker);
      length += bytes_of(*marker).size();
    }
    text.remove_prefix(length);
  }
  return tokens;
}

std::vector<Token> Tokenizer::encode_plain(std::string_view text) const {
  const std::string normal = vocabulary_.composes ? composed(text) : std::string(text);
  std::vector<Token> tokens;
  for (const std::string_view word : split_words(normal, vocabulary_.word_pattern)) {
    const std::optional<Token> whole =
        vocabulary_.keeps_whole_words ? vocabulary_.table.find(word) : std::nullopt;
    if (whole && !marker(word)) {
      tokens.push_back(*whole);
    } else {
      append_word(word, tokens);
    }
  }
  return tokens;
}

std::optional<Token> Tokenizer::marker(std::string_view text) const {
  const auto found = markers_.find(text);
  return found == markers_.end() ? std::nullopt : std::optional(found->second);
}

const Merge* Tokenizer::merge_of(Token left, Token right) const {
  const int64_t key = key_of(left, right);
  const auto found = std::ranges::lower_bound(vocabulary_.merges, key, {}, kPairOf);
  return found != vocabulary_.merges.end() && kPairOf(*found) == key ? &*found : nullptr;
}

void Tokenizer::append_word(std::string_view word, std::vector<Token>& tokens) const {
  std::vector<Piece> pieces;
  for (const char byte : word) {
    if (const std::optional<Token> token = byte_tokens_[static_cast<uint8_t>(byte)]) {
      pieces.push_back({*token, std::ssize(pieces) - 1, std::ssize(pieces) + 1});
    }
  }
  const int64_t end = std::ssize(pieces);
  const auto merge_at = [&](int64_t at) -> const Merge* {
    const bool is_pair = at != kNone && pieces[at].token != kNone && pieces[at].next != end;
    return is_pair ? merge_of(pieces[at].token, pieces[pieces[at].next].token) : nullptr;
  };
  // A rank and a position. One whose pieces have changed since is skipped when its turn comes.
  using Candidate = std::pair<int32_t, int64_t>;
  std::priority_queue<Candidate, std::vector<Candidate>, std::greater<>> candidates;
  const auto propose = [&](int64_t at) {
    if (const Merge* merge = merge_at(at)) {
      candidates.emplace(merge->rank, at);
    }
  };
  for (int64_t at = 0; at < end; ++at) {
    propose(at);
  }
  while (!candidates.empty()) {
    const auto [rank, at] = candidates.top();
    candidates.pop();
    if (const Merge* merge = merge_at(at); merge != nullptr && merge->rank == rank) {
      Piece& left = pieces[at];
      Piece& right = pieces[left.next];
      left.token = merge->joined;
      left.next = right.next;
      right.token = kNone;
      if (left.next != end) {
        pieces[left.next].previous = at;
      }
      propose(left.previous);
      propose(at);
    }
  }
  for (int64_t at = 0; at != end; at = pieces[at].next) {
    tokens.push_back(pieces[at].token);
  }
}

std::optional<Token> Tokenizer::leading_marker(std::string_view text) const {
  std::optional<Token> longest;
  for (auto entry = markers_.lower_bound(text.substr(0, 1));
       entry != markers_.end() && entry->first <= text; ++entry) {
    if (text.starts_with(entry->first)) {
      longest = entry->second;
    }
  }
  return longest;
}

}  // namespace text
