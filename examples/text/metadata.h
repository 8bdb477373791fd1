#pragma once

#include <stdexcept>
#include <string>
#include <variant>

#include <frit/gguf.h>

namespace text {

/// A value of a GGUF file's metadata, or an element of one. The key is for the error.
template <typename T>
const T& value_as(const frit::Gguf::Value& value, const std::string& key) {
  if (const T* typed = std::get_if<T>(&value)) {
    return *typed;
  }
  throw std::runtime_error("the file's " + key + " has the wrong type");
}

template <typename T>
const T& metadata_of(const frit::Gguf& file, const std::string& key) {
  if (!file.metadata.contains(key)) {
    throw std::runtime_error("the file has no " + key);
  }
  return value_as<T>(file.metadata.at(key), key);
}

template <typename T>
T metadata_or(const frit::Gguf& file, const std::string& key, const T& absent) {
  return file.metadata.contains(key) ? metadata_of<T>(file, key) : absent;
}

}  // namespace text
