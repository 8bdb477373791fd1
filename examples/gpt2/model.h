#pragma once

#include <filesystem>
#include <map>
#include <string>
#include <utility>
#include <vector>

#include <frit/tensor.h>

namespace gpt2 {

/// What the shapes of the weights do not tell.
struct Config {
  int layers = 0;
  int heads = 0;
  double epsilon = 1e-5;
  int64_t end_of_text = -1;
};

/// Each layer's keys and values, both [heads, capacity, width of a head].
using Cache = std::vector<std::pair<frit::Tensor, frit::Tensor>>;

class Model {
 public:
  /// The names are those of transformers, with or without the prefix "transformer.".
  Model(Config config, const std::map<std::string, frit::Tensor>& weights);

  const Config& config() const { return config_; }
  /// The most tokens that the model can read.
  int64_t context_length() const;
  Cache empty_cache(int64_t capacity) const;

  /// Reads `tokens`, the first of which stands at `position`, into the cache. Returns the
  /// logits of the token that follows, as one row.
  frit::Tensor read(const frit::Tensor& tokens, int64_t position, Cache& cache) const;

 private:
  const frit::Tensor& weight(const std::string& name) const;
  frit::Tensor normalize(const std::string& name, const frit::Tensor& x) const;
  frit::Tensor project(const std::string& name, const frit::Tensor& x) const;
  frit::Tensor attend(const std::string& name, const frit::Tensor& x, int64_t position,
                      Cache::value_type& cache) const;
  frit::Tensor feed_forward(const std::string& name, const frit::Tensor& x) const;

  Config config_;
  std::map<std::string, frit::Tensor> weights_;
};

/// Reads the folder's config.json and maps its model.safetensors.
Model load_model(const std::filesystem::path& folder);

}  // namespace gpt2
