#include "checkpoint.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <fstream>
#include <numbers>
#include <stdexcept>

#include <fmt/format.h>
#include <frit/frit.h>
#include <nlohmann/json.hpp>

namespace chat {
namespace {

using nlohmann::json;

template <typename... Arguments>
void require(bool holds, fmt::format_string<Arguments...> format, Arguments&&... arguments) {
  if (!holds) {
    throw std::runtime_error(fmt::format(format, std::forward<Arguments>(arguments)...));
  }
}

void check_architecture(const std::string& name) {
  require(name == "llama" || name == "qwen2" || name == "qwen3",
          "the architecture is {:?}, and only llama, qwen2 and qwen3 are supported", name);
}

std::vector<float> frequencies_of(double base, int64_t head_width) {
  constexpr int64_t kWidestHead = 4096;
  require(head_width > 0 && head_width <= kWidestHead && head_width % 2 == 0,
          "a head cannot have {} channels", head_width);
  std::vector<float> frequencies;
  for (int64_t channel = 0; channel < head_width; channel += 2) {
    frequencies.push_back(1 /
                          std::pow(static_cast<float>(base),
                                   static_cast<float>(channel) / static_cast<float>(head_width)));
  }
  return frequencies;
}

/// Slow waves become slower by a factor, fast ones stay, and those between are blended.
void scale_as_llama3(std::vector<float>& frequencies, const json& rope) {
  const double low = rope.at("low_freq_factor");
  const double high = rope.at("high_freq_factor");
  const double context = rope.at("original_max_position_embeddings");
  for (float& frequency : frequencies) {
    const double turns = context * frequency / (2 * std::numbers::pi);
    frequency *= static_cast<float>(std::lerp(1 / rope.at("factor").get<double>(), 1.0,
                                              std::clamp((turns - low) / (high - low), 0.0, 1.0)));
  }
}

/// Sorts the weights into layers. One that the model would not read stands for a feature that it
/// lacks.
Checkpoint checked(Checkpoint model, int64_t layers) {
  require(layers > 0 && layers <= std::ssize(model.weights) && model.context > 0 &&
              model.cached_heads > 0 && model.heads > 0 && model.heads % model.cached_heads == 0,
          "a model cannot have {} layers, a context of {}, and {} heads that share {}", layers,
          model.context, model.heads, model.cached_heads);
  constexpr auto kParts = std::to_array<std::string_view>(
      {"token_embd", "output", "output_norm", "rope_freqs", "attn_norm", "attn_q", "attn_k",
       "attn_v", "attn_q_norm", "attn_k_norm", "attn_output", "ffn_norm", "ffn_gate", "ffn_up",
       "ffn_down"});
  for (const auto& [name, weight] : model.weights) {
    const std::string layer = name.substr(0, name.rfind('.'));
    require(std::ranges::count(kParts, layer.substr(layer.rfind('.') + 1)) != 0,
            "the model has the tensor {:?}, which is not supported", name);
  }
  for (int64_t number = 0; number < layers; ++number) {
    const std::string prefix = fmt::format("blk.{}.", number);
    Weights& layer = model.layers.emplace_back();
    for (auto next = model.weights.lower_bound(prefix);
         next != model.weights.end() && next->first.starts_with(prefix);
         next = model.weights.erase(next)) {
      layer[next->first.substr(prefix.size())] = next->second;
    }
    require(!layer.empty(), "the model has no tensors for layer {}", number);
  }
  return model;
}

/// GGUF's name for a tensor of transformers.
std::string renamed(std::string name) {
  constexpr auto kNames = std::to_array<std::pair<std::string_view, std::string_view>>(
      {{"model.embed_tokens", "token_embd"},
       {"model.norm", "output_norm"},
       {"lm_head", "output"},
       {"model.layers", "blk"},
       {"input_layernorm", "attn_norm"},
       {"post_attention_layernorm", "ffn_norm"},
       {"self_attn.o_proj", "attn_output"},
       {"self_attn.", "attn_"},
       {"mlp.", "ffn_"},
       {"_proj", ""}});
  for (const auto& [theirs, ours] : kNames) {
    if (const size_t at = name.find(theirs); at != std::string::npos) {
      name.replace(at, theirs.size(), ours);
    }
  }
  return name;
}

Checkpoint settings_of(const json& config) {
  check_architecture(config.at("model_type"));
  require(config.value("hidden_act", "silu") == "silu", "the activation {} is not supported",
          config.value("hidden_act", ""));
  require(!config.value("use_sliding_window", false), "sliding windows are not supported");
  require(!config.contains("quantization_config"),
          "a quantized folder is not supported: take a GGUF file");
  Checkpoint model{.heads = config.at("num_attention_heads"),
                   .epsilon = config.at("rms_norm_eps"),
                   .context = config.at("max_position_embeddings")};
  model.cached_heads = config.value("num_key_value_heads", model.heads);
  const json rope = config.value("rope_parameters", config.value("rope_scaling", json::object()));
  const std::string type = rope.value("rope_type", rope.value("type", "default"));
  require(type == "default" || type == "llama3", "rope scaling of the type {:?} is not supported",
          type);
  require(rope.value("partial_rotary_factor", config.value("partial_rotary_factor", 1.0)) == 1,
          "heads that turn only in part are not supported");
  model.frequencies =
      frequencies_of(rope.value("rope_theta", config.value("rope_theta", 1e4)),
                     config.value("head_dim", config.at("hidden_size").get<int64_t>() /
                                                  std::max<int64_t>(model.heads, 1)));
  if (type == "llama3") {
    scale_as_llama3(model.frequencies, rope);
  }
  return model;
}

template <typename T>
T setting(const frit::Gguf& file, const std::string& key, const std::optional<T>& absent = {}) {
  const auto found = file.metadata.find(key);
  require(
      found != file.metadata.end() ? std::holds_alternative<T>(found->second) : absent.has_value(),
      "the file lacks the setting {:?}, or has it with another type", key);
  return found != file.metadata.end() ? std::get<T>(found->second) : *absent;
}

}  // namespace

const frit::Quantized& find(const Weights& weights, const std::string& name) {
  require(weights.contains(name), "the model has no tensor named {}", name);
  return weights.at(name);
}

Checkpoint checkpoint_of(const frit::Gguf& file) {
  const auto name = setting<std::string>(file, "general.architecture");
  check_architecture(name);
  const auto integer = [&](const char* key, std::optional<int64_t> absent = {}) {
    return setting(file, name + key, absent);
  };
  Checkpoint model{.heads = integer(".attention.head_count"),
                   .epsilon = setting<double>(file, name + ".attention.layer_norm_rms_epsilon"),
                   .context = integer(".context_length"),
                   .pairs_neighbours = name == "llama",
                   .cache_dtype = frit::DType::Float16,
                   .weights = file.tensors};
  model.cached_heads = integer(".attention.head_count_kv", model.heads);
  const int64_t width = integer(".attention.key_length",
                                integer(".embedding_length") / std::max<int64_t>(model.heads, 1));
  const auto scaling = setting<std::string>(file, name + ".rope.scaling.type", "none");
  require(scaling == "none", "rope scaling of the type {:?} is not supported", scaling);
  require(integer(".rope.dimension_count", width) == width,
          "heads that turn only in part are not supported");
  model.frequencies = frequencies_of(setting<double>(file, name + ".rope.freq_base", 1e4), width);
  if (model.weights.contains("rope_freqs.weight")) {  // Llama 3's scaling
    model.frequencies =
        (frit::tensor(model.frequencies) / find(model.weights, "rope_freqs.weight").decode())
            .to_vector<float>();
  }
  return checked(std::move(model), integer(".block_count"));
}

Checkpoint load_checkpoint(const std::filesystem::path& folder) {
  const std::filesystem::path path = folder / "config.json";
  std::ifstream file(path);
  require(file.is_open(), "cannot read {}", path.string());
  Checkpoint model;
  bool is_tied = false;
  int64_t layers = 0;
  try {
    // A setting of null is one that is not given.
    const json config = json::parse(
        file, [](int, json::parse_event_t, const json& value) { return !value.is_null(); });
    model = settings_of(config);
    layers = config.at("num_hidden_layers");
    is_tied = config.value("tie_word_embeddings", false);
  } catch (const json::exception& error) {
    require(false, "{} is not the settings of a model: {}", path.string(), error.what());
  }
  const std::filesystem::path index = folder / "model.safetensors.index.json";
  for (const auto& [name, tensor] : frit::load_safetensors(
           exists(index) ? index : folder / "model.safetensors", {.map = true})) {
    if (!name.ends_with("inv_freq")) {
      model.weights.emplace(renamed(name), tensor);
    }
  }
  require(is_tied || model.weights.contains("output.weight"),
          "the model has no tensor named lm_head.weight");
  return checked(std::move(model), layers);
}

}  // namespace chat
