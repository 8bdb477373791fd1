#include "load.h"

#include <malloc.h>

#include "text/files.h"
#include "text/metadata.h"

namespace chat {
namespace {

using nlohmann::json;

/// Reads a setting from a JSON file. It is null if the file or the setting is absent.
json setting_of(const std::filesystem::path& path, const char* name) {
  const auto read = [&](const json& settings) { return settings.value(name, json()); };
  return exists(path) ? text::read_json(path, read) : json();
}

Language load_language(const std::filesystem::path& folder) {
  // Without this file there is no telling how the vocabulary cuts words.
  text::open_file(folder / "tokenizer.json");
  Language language{text::Tokenizer(text::load_vocabulary(folder))};
  if (const auto path = folder / "chat_template.jinja"; exists(path)) {
    language.chat_template = text::read_text(path);
  } else if (const json source = setting_of(folder / "tokenizer_config.json", "chat_template");
             source.is_string()) {
    language.chat_template = source;
  }
  for (const char* name : {"config.json", "generation_config.json"}) {
    // One number is iterated like a list of one.
    for (const json& token : setting_of(folder / name, "eos_token_id")) {
      language.endings.insert(token.get<Token>());
    }
  }
  return language;
}

Language language_of(const frit::Gguf& file) {
  Language language{text::Tokenizer(text::vocabulary_of(file)),
                    text::metadata_or<std::string>(file, "tokenizer.chat_template", "")};
  for (const char* key : {"tokenizer.ggml.eos_token_id", "tokenizer.ggml.eot_token_id"}) {
    if (file.metadata.contains(key)) {
      language.endings.insert(text::metadata_of<Token>(file, key));
    }
  }
  return language;
}

Loaded load_file(const std::filesystem::path& path) {
  const frit::Gguf file = frit::load_gguf(path, {.map = true});
  return {checkpoint_of(file), language_of(file)};
}

}  // namespace

Loaded load(const std::filesystem::path& path) {
  Loaded loaded =
      is_directory(path) ? Loaded{load_checkpoint(path), load_language(path)} : load_file(path);
  // A file often names only one of the model's endings.
  for (const char* ending :
       {"<|endoftext|>", "<|im_end|>", "<|end_of_text|>", "<|eot_id|>", "<|eom_id|>"}) {
    if (const std::optional<Token> token = loaded.language.tokenizer.marker(ending)) {
      loaded.language.endings.insert(*token);
    }
  }
#ifdef __GLIBC__
  // The parsed vocabulary was many small blocks, which the heap would keep.
  malloc_trim(0);
#endif
  return loaded;
}

}  // namespace chat
