/// A model's settings and weights, from a GGUF file or a Hugging Face folder.
#pragma once

#include <filesystem>
#include <map>
#include <string>
#include <vector>

#include <frit/gguf.h>

namespace chat {

/// By the names that GGUF gives them, such as "attn_q.weight".
using Weights = std::map<std::string, frit::Quantized>;

/// Throws if there is none of that name.
const frit::Quantized& find(const Weights& weights, const std::string& name);

struct Checkpoint {
  std::vector<Weights> layers;
  int64_t heads = 0;
  /// Of keys and values, which several heads of the queries may share.
  int64_t cached_heads = 0;
  double epsilon = 0;
  /// The most tokens that it was trained on at once.
  int64_t context = 0;
  /// The radians by which each pair of a head's channels turns from one position to the next.
  std::vector<float> frequencies;
  /// Otherwise a channel pairs with the one half a head further on.
  bool pairs_neighbours = false;
  frit::DType cache_dtype = frit::DType::Float32;
  /// Those outside the layers.
  Weights weights;

  int64_t head_width() const { return 2 * std::ssize(frequencies); }
};

/// Both refuse any architecture but Llama, Qwen2 and Qwen3, and any setting that the model lacks.
Checkpoint checkpoint_of(const frit::Gguf& file);
Checkpoint load_checkpoint(const std::filesystem::path& folder);

}  // namespace chat
