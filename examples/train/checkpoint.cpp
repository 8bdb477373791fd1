#include "checkpoint.h"

#include <map>
#include <stdexcept>

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <frit/io.h>

namespace train {
namespace {

using Metadata = std::map<std::string, std::string>;

constexpr const char* kFormat = "frit-train";
constexpr const char* kVersion = "1";
constexpr std::string_view kModelPrefix = "model.";
constexpr std::string_view kOptimizerPrefix = "optimizer.";

Metadata options_of(const Config& config) {
  return {{"layers", std::to_string(config.layers)},
          {"heads", std::to_string(config.heads)},
          {"width", std::to_string(config.width)},
          {"context", std::to_string(config.context)}};
}

std::string characters_of(const Text& text) {
  return fmt::to_string(fmt::join(text.vocabulary, ""));
}

void check_fit(Metadata saved, const Config& config, const Text& text) {
  if (saved["format"] != kFormat) {
    throw std::runtime_error("it is not a checkpoint of this program");
  }
  if (saved["version"] != kVersion) {
    throw std::runtime_error(fmt::format("its format has version {}, and this program reads {}",
                                         saved["version"], kVersion));
  }
  for (const auto& [option, value] : options_of(config)) {
    if (saved[option] != value) {
      throw std::runtime_error(
          fmt::format("it was trained with --{} {}, not {}", option, saved[option], value));
    }
  }
  if (saved["vocabulary"] != characters_of(text)) {
    throw std::runtime_error("it was trained on a text with other characters");
  }
}

void restore(const std::map<std::string, frit::Tensor>& tensors, Model& model,
             frit::Optimizer& optimizer) {
  for (size_t index = 0; index < model.names.size(); ++index) {
    frit::Tensor& parameter = model.parameters[index];
    const auto saved = tensors.find(std::string(kModelPrefix) + model.names[index]);
    if (saved == tensors.end() || saved->second.shape() != parameter.shape() ||
        saved->second.dtype() != parameter.dtype()) {
      throw std::runtime_error(fmt::format("it lacks the float32 parameter {} of shape {}",
                                           model.names[index], to_string(parameter.shape())));
    }
    parameter = saved->second.to(parameter.device());
  }
  std::map<std::string, frit::Tensor> state;
  for (const auto& [name, tensor] : tensors) {
    if (name.starts_with(kOptimizerPrefix)) {
      state.emplace(name.substr(kOptimizerPrefix.size()), tensor);
    }
  }
  optimizer.load_state(state);
}

}  // namespace

void save_checkpoint(const std::string& path, const Config& config, const Text& text,
                     const Model& model, const frit::Optimizer& optimizer) {
  std::map<std::string, frit::Tensor> tensors;
  for (size_t index = 0; index < model.names.size(); ++index) {
    tensors.emplace(std::string(kModelPrefix) + model.names[index], model.parameters[index]);
  }
  for (const auto& [name, tensor] : optimizer.state()) {
    tensors.emplace(std::string(kOptimizerPrefix) + name, tensor);
  }
  Metadata metadata = options_of(config);
  metadata.insert(
      {{"format", kFormat}, {"version", kVersion}, {"vocabulary", characters_of(text)}});
  frit::save_safetensors(path, tensors, metadata);
}

void load_checkpoint(const std::string& path, const Config& config, const Text& text, Model& model,
                     frit::Optimizer& optimizer) {
  try {
    check_fit(frit::load_safetensors_metadata(path), config, text);
    restore(frit::load_safetensors(path), model, optimizer);
  } catch (const std::runtime_error& error) {
    throw std::runtime_error(
        fmt::format("cannot resume from {}: {}.\nThe file is unchanged. To start anew, name "
                    "another --checkpoint.",
                    path, error.what()));
  }
}

}  // namespace train
