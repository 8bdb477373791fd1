#include "vocabulary.h"

#include <string_view>

#include "files.h"

namespace gpt2 {
namespace {

using nlohmann::json;

/// The files spell each byte as one visible character. A byte that is visible in Latin-1 stands for
/// itself, and the others take the characters from U+0100 on. This maps the characters to bytes.
std::unordered_map<std::string, char> make_alphabet() {
  std::unordered_map<std::string, char> alphabet;
  int next_stand_in = 0x100;
  for (int byte = 0; byte < 0x100; ++byte) {
    const bool is_visible = (byte > ' ' && byte < 0x7F) || (byte > 0xA0 && byte != 0xAD);
    const int code = is_visible ? byte : next_stand_in++;
    const std::string utf8 = code < 0x80 ? std::string{static_cast<char>(code)}
                                         : std::string{static_cast<char>(0xC0 | (code >> 6)),
                                                       static_cast<char>(0x80 | (code & 0x3F))};
    alphabet[utf8] = static_cast<char>(byte);
  }
  return alphabet;
}

std::string bytes_spelled_by(std::string_view spelling) {
  static const auto alphabet = make_alphabet();
  std::string bytes;
  std::string character;
  for (const char unit : spelling) {
    character += unit;
    if (const auto found = alphabet.find(character); found != alphabet.end()) {
      bytes += found->second;
      character.clear();
    }
  }
  // What lies outside the alphabet, as the text of a marker may, stands for itself.
  return bytes + character;
}

std::unordered_map<std::string, Token> read_tokens(const json& spellings) {
  std::unordered_map<std::string, Token> tokens;
  for (const auto& entry : spellings.items()) {
    tokens[bytes_spelled_by(entry.key())] = entry.value().get<Token>();
  }
  return tokens;
}

/// `line` is two spellings with a space between them.
std::pair<std::string, std::string> read_merge(std::string_view line) {
  const size_t space = line.find(' ');
  if (space == std::string_view::npos) {
    throw std::runtime_error("the merge \"" + std::string(line) + "\" is not a pair of tokens");
  }
  return {bytes_spelled_by(line.substr(0, space)), bytes_spelled_by(line.substr(space + 1))};
}

Vocabulary read_single_file(const json& document) {
  Vocabulary vocabulary{.tokens = read_tokens(document.at("model").at("vocab"))};
  for (const json& merge : document.at("model").at("merges")) {
    // Newer files hold a merge as a list of two.
    vocabulary.merges.push_back(read_merge(merge.is_array() ? merge.at(0).get<std::string>() + ' ' +
                                                                  merge.at(1).get<std::string>()
                                                            : merge.get<std::string>()));
  }
  for (const json& marker : document.at("added_tokens")) {
    vocabulary.markers[marker.at("content").get<std::string>()] = marker.at("id").get<Token>();
  }
  return vocabulary;
}

Vocabulary read_separate_files(const std::filesystem::path& folder) {
  Vocabulary vocabulary{.tokens = read_json(folder / "vocab.json", read_tokens)};
  std::ifstream merges = open_file(folder / "merges.txt");
  for (std::string line; std::getline(merges, line);) {
    if (!line.empty() && !line.starts_with("#version")) {
      vocabulary.merges.push_back(read_merge(line));
    }
  }
  if (const auto end = vocabulary.tokens.find("<|endoftext|>"); end != vocabulary.tokens.end()) {
    vocabulary.markers.insert(*end);
  }
  return vocabulary;
}

}  // namespace

Vocabulary load_vocabulary(const std::filesystem::path& folder) {
  if (!exists(folder / "tokenizer.json") && exists(folder / "vocab.json")) {
    return read_separate_files(folder);
  }
  return read_json(folder / "tokenizer.json", read_single_file);
}

}  // namespace gpt2
