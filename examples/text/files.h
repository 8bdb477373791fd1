#pragma once

#include <filesystem>
#include <fstream>
#include <sstream>
#include <stdexcept>
#include <string>

#include <nlohmann/json.hpp>

namespace text {

inline std::ifstream open_file(const std::filesystem::path& path) {
  std::ifstream file(path, std::ios::binary);
  if (!file || std::filesystem::is_directory(path)) {
    throw std::runtime_error("cannot read " + path.string() +
                             ". The README shows how to download a model.");
  }
  return file;
}

inline std::string read_text(const std::filesystem::path& path) {
  std::ostringstream contents;
  contents << open_file(path).rdbuf();
  return contents.str();
}

/// Returns `read(document)`. Broken JSON or a missing field throws an error that names the file.
template <typename Read>
auto read_json(const std::filesystem::path& path, const Read& read) {
  try {
    return read(nlohmann::json::parse(open_file(path)));
  } catch (const nlohmann::json::exception& error) {
    throw std::runtime_error(path.string() + " is not a file of a model: " + error.what());
  }
}

}  // namespace text
