// Reads a vocabulary from the files of a Hugging Face folder.

#include <map>

#include "files.h"
#include "vocabulary.h"

namespace text {
namespace {

using nlohmann::json;

/// Far more than any model has, and few enough that a broken file cannot fill the memory.
constexpr Token kMostTokens = 1 << 22;

[[noreturn]] void refuse(const std::string& what) {
  throw std::runtime_error("tokenizer.json: " + what +
                           " is not supported. Only the byte-level BPE tokenizers of GPT-2, "
                           "SmolLM, Llama 3 and Qwen2 are.");
}

/// The steps of one stage, such as the normalizer, which is null, one step or a sequence.
json steps_of(const json& document, const char* stage, const char* sequence) {
  const json step = document.value(stage, json());
  return step.is_null() ? json::array() : step.value(sequence, json::array({step}));
}

/// A step's type, with each setting that changes its result.
std::string describe(const json& step) {
  std::string name = step.at("type");
  if (name == "ByteLevel") {
    name += step.value("use_regex", true) ? "" : " without regex";
    name += step.value("add_prefix_space", true) ? " with add_prefix_space" : "";
  } else if (name == "Digits") {
    name += step.value("individual_digits", false) ? "" : " in runs";
  } else if (name == "Split") {
    name += step.value("invert", false) ? " inverted " : " ";
    name += step.value("behavior", "") + " " +
            step.at("pattern").value("Regex", step.at("pattern").dump());
  }
  return name;
}

WordPattern read_word_pattern(const json& document) {
  const auto split_with = [](const std::string& number) {
    return R"(Split Isolated (?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|)" + number +
           R"(| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+, ByteLevel without regex)";
  };
  const std::map<std::string, WordPattern> known = {
      {"ByteLevel", WordPattern::Gpt2},
      {"Digits, ByteLevel", WordPattern::SmolLm},
      {split_with(R"(\p{N}{1,3})"), WordPattern::Llama3},
      {split_with(R"(\p{N})"), WordPattern::Qwen2}};
  std::string name;
  for (const json& step : steps_of(document, "pre_tokenizer", "pretokenizers")) {
    name += (name.empty() ? "" : ", ") + describe(step);
  }
  if (!known.contains(name)) {
    refuse(name.empty() ? "a tokenizer without a pre-tokenizer"
                        : "the pre-tokenizer \"" + name + "\"");
  }
  return known.at(name);
}

bool read_composes(const json& document) {
  const json steps = steps_of(document, "normalizer", "normalizers");
  for (const json& step : steps) {
    if (step.at("type") != "NFC") {
      refuse("the normalizer " + step.at("type").dump());
    }
  }
  return !steps.empty();
}

std::optional<Token> read_start(const json& document) {
  for (const json& step : steps_of(document, "post_processor", "processors")) {
    if (step.at("type") == "TemplateProcessing" &&
        step.at("single").at(0).contains("SpecialToken")) {
      const std::string name = step.at("single").at(0).at("SpecialToken").at("id");
      return step.at("special_tokens").at(name).at("ids").at(0).get<Token>();
    }
  }
  return std::nullopt;
}

void check_model(const json& model) {
  if (model.value("type", "BPE") != "BPE") {
    refuse("the tokenizer " + model.at("type").dump());
  }
  for (const std::string setting :
       {"byte_fallback", "dropout", "continuing_subword_prefix", "end_of_word_suffix"}) {
    const json value = model.value(setting, json());
    if (!value.is_null() && value != false && value != 0 && value != json("")) {
      refuse("BPE with " + setting);
    }
  }
}

Vocabulary read_tokens(const json& spellings, const json& added) {
  std::vector<std::string> bytes;
  const auto entry_for = [&](Token token) -> std::string& {
    if (token < 0 || token >= kMostTokens) {
      refuse("the token number " + std::to_string(token));
    }
    bytes.resize(std::max<size_t>(bytes.size(), token + 1));
    return bytes[token];
  };
  for (const auto& entry : spellings.items()) {
    entry_for(entry.value()) = bytes_spelled_by(entry.key());
  }
  std::vector<Token> markers;
  for (const json& marker : added) {
    markers.push_back(marker.at("id"));
    entry_for(markers.back()) = marker.at("content");
  }
  return {.table = TokenTable(std::move(bytes)), .markers = std::move(markers)};
}

Vocabulary read_single_file(const json& document) {
  const json& model = document.at("model");
  check_model(model);
  Vocabulary vocabulary = read_tokens(model.at("vocab"), document.at("added_tokens"));
  vocabulary.composes = read_composes(document);
  vocabulary.word_pattern = read_word_pattern(document);
  vocabulary.keeps_whole_words = model.value("ignore_merges", false);
  vocabulary.start = read_start(document);
  for (const json& merge : model.at("merges")) {
    // Newer files hold a merge as a list of two.
    vocabulary.add_merge(merge.is_array()
                             ? merge.at(0).get<std::string>() + ' ' + merge.at(1).get<std::string>()
                             : merge.get<std::string>());
  }
  return vocabulary;
}

Vocabulary read_separate_files(const std::filesystem::path& folder) {
  Vocabulary vocabulary = read_json(folder / "vocab.json", [](const json& spellings) {
    return read_tokens(spellings, json::array());
  });
  std::ifstream merges = open_file(folder / "merges.txt");
  for (std::string line; std::getline(merges, line);) {
    if (!line.empty() && !line.starts_with("#version")) {
      vocabulary.add_merge(line);
    }
  }
  if (const std::optional<Token> end = vocabulary.table.find("<|endoftext|>")) {
    vocabulary.markers.push_back(*end);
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

}  // namespace text
