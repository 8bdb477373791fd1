#include "model.h"

#include <stdexcept>
#include <string_view>

#include <frit/frit.h>

#include "text/files.h"

namespace gpt2 {
namespace {

using frit::Tensor;
using nlohmann::json;

/// Settings of transformers that would change the computation, at the values that `Model` follows.
void check_settings(const json& settings) {
  const json supported = {{"model_type", "gpt2"},
                          {"activation_function", "gelu_new"},
                          {"scale_attn_weights", true},
                          {"scale_attn_by_inverse_layer_idx", false},
                          {"tie_word_embeddings", true}};
  for (const auto& setting : supported.items()) {
    const json given = settings.value(setting.key(), setting.value());
    if (given != setting.value()) {
      throw std::runtime_error("the model's " + setting.key() + " is " + given.dump() +
                               ", and only " + setting.value().dump() + " is supported");
    }
  }
}

Config read_config(const json& settings) {
  check_settings(settings);
  return {.layers = settings.at("n_layer").get<int>(),
          .heads = settings.at("n_head").get<int>(),
          .epsilon = settings.at("layer_norm_epsilon").get<double>(),
          .end_of_text = settings.at("eos_token_id").get<int64_t>()};
}

}  // namespace

Model::Model(Config config, const std::map<std::string, Tensor>& weights) : config_(config) {
  constexpr std::string_view kPrefix = "transformer.";
  for (const auto& [name, tensor] : weights) {
    weights_[name.substr(name.starts_with(kPrefix) ? kPrefix.size() : 0)] = tensor;
  }
  const int64_t width = weight("wte.weight").size(1);
  if (config.layers < 1 || config.heads < 1 || width % config.heads != 0) {
    throw std::runtime_error("a model of width " + std::to_string(width) + " cannot have " +
                             std::to_string(config.layers) + " layers of " +
                             std::to_string(config.heads) + " heads");
  }
}

int64_t Model::context_length() const { return weight("wpe.weight").size(0); }

Cache Model::empty_cache(int64_t capacity) const {
  const Tensor& embeddings = weight("wte.weight");
  const Tensor empty = frit::zeros({config_.heads, capacity, embeddings.size(1) / config_.heads},
                                   embeddings.dtype());
  Cache cache(config_.layers, {empty, empty});
  return cache;
}

Tensor Model::read(const Tensor& tokens, int64_t position, Cache& cache) const {
  Tensor x = embedding(tokens, weight("wte.weight")) +
             narrow(weight("wpe.weight"), 0, position, tokens.size(0));
  for (int layer = 0; layer < config_.layers; ++layer) {
    const std::string name = "h." + std::to_string(layer);
    x += attend(name + ".attn", normalize(name + ".ln_1", x), position, cache[layer]);
    x += feed_forward(name + ".mlp", normalize(name + ".ln_2", x));
  }
  const frit::Label label("logits");
  return linear(normalize("ln_f", narrow(x, 0, -1, 1)), weight("wte.weight"));
}

const Tensor& Model::weight(const std::string& name) const {
  const auto found = weights_.find(name);
  if (found == weights_.end()) {
    throw std::runtime_error("the model has no tensor named " + name);
  }
  return found->second;
}

Tensor Model::normalize(const std::string& name, const Tensor& x) const {
  return layer_norm(x, weight(name + ".weight"), weight(name + ".bias"), config_.epsilon);
}

/// GPT-2 stores these weights as [inputs, outputs].
Tensor Model::project(const std::string& name, const Tensor& x) const {
  return matmul(x, weight(name + ".weight")) + weight(name + ".bias");
}

Tensor Model::attend(const std::string& name, const Tensor& x, int64_t position,
                     Cache::value_type& cache) const {
  const frit::Label label(name);
  const frit::Dim count = x.size(0);
  // Queries, keys and values, each [heads, count, width of a head].
  const Tensor parts =
      permute(reshape(project(name + ".c_attn", x), {count, 3, config_.heads, -1}), {1, 2, 0, 3});
  auto& [keys, values] = cache;
  keys = slice_update(keys, parts[1], 1, position);
  values = slice_update(values, parts[2], 1, position);

  // A query sees the keys up to its own.
  const frit::Dim filled = position + count;
  const Tensor mask = frit::arange(filled) <= unsqueeze(frit::arange(position, filled), 1);
  const Tensor heads = scaled_dot_product_attention(parts[0], narrow(keys, 1, 0, filled),
                                                    narrow(values, 1, 0, filled), mask);
  return project(name + ".c_proj", reshape(transpose(heads, 0, 1), {count, -1}));
}

Tensor Model::feed_forward(const std::string& name, const Tensor& x) const {
  const frit::Label label(name);
  return project(name + ".c_proj", gelu(project(name + ".c_fc", x), "tanh"));
}

Model load_model(const std::filesystem::path& folder) {
  const Config config = text::read_json(folder / "config.json", read_config);
  return {config, frit::load_safetensors(folder / "model.safetensors")};
}

}  // namespace gpt2
