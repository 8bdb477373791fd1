#pragma once

#include <filesystem>
#include <set>
#include <string>

#include "checkpoint.h"
#include "text/tokenizer.h"

namespace chat {

using text::Token;

/// What a model's files say about its text.
struct Language {
  text::Tokenizer tokenizer;
  /// The Jinja source, which is searched and never run. It may be empty.
  std::string chat_template;
  /// The tokens that end an answer.
  std::set<Token> endings;
};

struct Loaded {
  Checkpoint checkpoint;
  Language language;
};

/// Reads a GGUF file, which it maps, or a Hugging Face folder.
Loaded load(const std::filesystem::path& path);

}  // namespace chat
