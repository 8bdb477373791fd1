/// A decoder-only transformer in the manner of GPT-2, as functions of a list of parameters.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include <frit/tensor.h>

namespace train {

struct Config {
  int64_t layers = 4;
  int64_t heads = 4;
  int64_t width = 128;
  /// The most characters that the model sees at once.
  int64_t context = 64;
};

using Parameters = std::vector<frit::Tensor>;

struct Model {
  /// As in a PyTorch state dict, such as "blocks.0.qkv.weight".
  std::vector<std::string> names;
  Parameters parameters;
};

/// A model with random weights.
Model make_model(const Config& config, int64_t vocabulary);

/// For tokens of [rows, context], the scores of the token after each: [rows, context, vocabulary].
frit::Tensor predict(const Config& config, const Parameters& parameters,
                     const frit::Tensor& tokens);

/// The mean cross entropy of predicting each token of [rows, context + 1] from those before it.
frit::Tensor loss_on(const Config& config, const Parameters& parameters, const frit::Tensor& batch);

/// `count` tokens drawn from the model, which continue `first`.
std::vector<int32_t> sample(const Config& config, const Parameters& parameters, int32_t first,
                            int64_t count);

}  // namespace train
