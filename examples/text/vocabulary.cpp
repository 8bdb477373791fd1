#include "vocabulary.h"

#include <array>
#include <bit>
#include <stdexcept>
#include <utility>

namespace text {
namespace {

constexpr int32_t kNone = -1;

/// The byte for each character. A byte that is visible in Latin-1 stands for itself, and the 68
/// others take the characters from U+0100 on.
constexpr auto kAlphabet = [] {
  std::array<int32_t, 0x100 + 68> alphabet{};
  alphabet.fill(kNone);
  int next_stand_in = 0x100;
  for (int byte = 0; byte < 0x100; ++byte) {
    const bool is_visible = (byte > ' ' && byte < 0x7F) || (byte > 0xA0 && byte != 0xAD);
    alphabet[is_visible ? byte : next_stand_in++] = byte;
  }
  return alphabet;
}();

}  // namespace

std::string bytes_spelled_by(std::string_view spelling) {
  std::string bytes;
  for (size_t i = 0; i < spelling.size(); ++i) {
    size_t code = static_cast<uint8_t>(spelling[i]);
    if (code >= 0x80) {
      const bool has_two_bytes = code >> 5 == 0b110 && i + 1 < spelling.size();
      code = has_two_bytes ? (code & 0x1F) << 6 | (spelling[++i] & 0x3F) : kAlphabet.size();
    }
    if (code >= kAlphabet.size() || kAlphabet[code] == kNone) {
      // What lies outside the alphabet, as the text of a marker may, stands for itself.
      return std::string(spelling);
    }
    bytes += static_cast<char>(kAlphabet[code]);
  }
  return bytes;
}

TokenTable::TokenTable(std::vector<std::string> bytes)
    : bytes_(std::move(bytes)), slots_(std::bit_ceil(2 * bytes_.size() + 1), kNone) {
  for (auto token = static_cast<int32_t>(bytes_.size()) - 1; token >= 0; --token) {
    slots_[slot_of(bytes_[token])] = token;
  }
}

std::string_view TokenTable::bytes_of(Token token) const {
  return 0 <= token && token < std::ssize(bytes_) ? bytes_[token] : std::string_view();
}

std::optional<Token> TokenTable::find(std::string_view bytes) const {
  const int32_t token = slots_[slot_of(bytes)];
  return token == kNone ? std::nullopt : std::optional<Token>(token);
}

size_t TokenTable::slot_of(std::string_view bytes) const {
  const size_t mask = slots_.size() - 1;
  size_t slot = std::hash<std::string_view>()(bytes) & mask;
  while (slots_[slot] != kNone && bytes_[slots_[slot]] != bytes) {
    slot = (slot + 1) & mask;
  }
  return slot;
}

void Vocabulary::add_merge(std::string_view pair) {
  const size_t space = pair.find(' ');
  if (space == std::string_view::npos) {
    throw std::runtime_error("the merge \"" + std::string(pair) + "\" is not a pair of tokens");
  }
  const auto token_of = [&](const std::string& bytes) {
    if (const std::optional<Token> token = table.find(bytes)) {
      return static_cast<int32_t>(*token);
    }
    throw std::runtime_error("the vocabulary has no token for \"" + bytes + "\"");
  };
  const std::string left = bytes_spelled_by(pair.substr(0, space));
  const std::string right = bytes_spelled_by(pair.substr(space + 1));
  merges.push_back({token_of(left), token_of(right), token_of(left + right),
                    static_cast<int32_t>(merges.size())});
}

}  // namespace text
