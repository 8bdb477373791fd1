#include "text.h"

#include <algorithm>
#include <fstream>
#include <iterator>
#include <map>
#include <random>
#include <stdexcept>
#include <string_view>

#include <fmt/format.h>
#include <frit/ops/creation.h>
#include <nlohmann/json.hpp>

namespace train {
namespace {

std::string read_file(const std::string& path) {
  std::ifstream file(path, std::ios::binary);
  if (!file) {
    throw std::runtime_error("cannot read " + path);
  }
  return {std::istreambuf_iterator<char>(file), {}};
}

/// Calls `visit` with each byte that can start a character, and the bytes that continue it.
template <typename Visit>
void for_each_character(std::string_view bytes, const Visit& visit) {
  constexpr std::string_view kByteOrderMark = "\xEF\xBB\xBF";
  const auto continues = [](char byte) { return (static_cast<uint8_t>(byte) & 0xC0) == 0x80; };
  bytes.remove_prefix(bytes.starts_with(kByteOrderMark) ? kByteOrderMark.size() : 0);
  while (!bytes.empty()) {
    const size_t size = std::find_if_not(bytes.begin() + 1, bytes.end(), continues) - bytes.begin();
    if (!bytes.starts_with("\r\n")) {
      visit(bytes.substr(0, size));
    }
    bytes.remove_prefix(size);
  }
}

/// A checkpoint holds the vocabulary in JSON, which takes valid UTF-8 only.
bool is_valid(std::string_view character) {
  try {
    return !nlohmann::json(character).dump().empty();
  } catch (const nlohmann::json::type_error&) {
    return false;
  }
}

}  // namespace

Text read_text(const std::string& path, int64_t shortest) {
  const std::string bytes = read_file(path);
  std::map<std::string_view, int32_t> token_of;
  for_each_character(bytes, [&](std::string_view character) {
    if (token_of.try_emplace(character).second && !is_valid(character)) {
      throw std::runtime_error(fmt::format("{} is not UTF-8, at byte {}: convert it with iconv",
                                           path, character.data() - bytes.data()));
    }
  });
  Text text;
  for (auto& [character, token] : token_of) {
    token = static_cast<int32_t>(text.vocabulary.size());
    text.vocabulary.emplace_back(character);
  }
  for_each_character(bytes, [&](auto character) { text.tokens.push_back(token_of[character]); });
  if (text.tokens.empty()) {
    throw std::runtime_error(path + " is empty: give a file with some text to learn from");
  }
  if (std::ssize(text.tokens) < shortest) {
    throw std::runtime_error(
        fmt::format("{} is too short: it has {} characters and needs {}: give a longer text or a "
                    "lower --context",
                    path, text.tokens.size(), shortest));
  }
  return text;
}

frit::Tensor draw_batch(const Text& text, int64_t rows, int64_t length, uint32_t seed,
                        int64_t step) {
  constexpr uint32_t kStepsPerSeed = 1000003;
  std::mt19937 random(seed * kStepsPerSeed + static_cast<uint32_t>(step));
  const int64_t starts = std::ssize(text.tokens) - length + 1;
  std::vector<int32_t> tokens;
  for (int64_t row = 0; row < rows; ++row) {
    const auto first = text.tokens.begin() + static_cast<int64_t>(random()) % starts;
    tokens.insert(tokens.end(), first, first + length);
  }
  return frit::tensor(tokens, {rows, length});
}

}  // namespace train
