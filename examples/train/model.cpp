#include "model.h"

#include <algorithm>
#include <stdexcept>

#include <fmt/format.h>
#include <frit/frit.h>

namespace train {
namespace {

using frit::Tensor;

constexpr double kInitialDeviation = 0.02;
constexpr int64_t kHiddenPerWidth = 4;

/// Applies layers with the parameters in the order in which `make_model` lists them.
class Layers {
 public:
  explicit Layers(const Parameters& parameters) : next_(parameters.begin()) {}

  const Tensor& take() { return *next_++; }

  Tensor linear(const Tensor& x) {
    const Tensor& weight = take();
    return frit::linear(x, weight, take());
  }

  Tensor norm(const Tensor& x) {
    const Tensor& weight = take();
    return frit::layer_norm(x, weight, take());
  }

  Tensor attention(const Tensor& x, int64_t heads) {
    // From [rows, context, 3 * width] to [3, rows, heads, context, width / heads].
    const Tensor qkv =
        frit::permute(frit::unflatten(linear(x), -1, {3, heads, -1}), {2, 0, 3, 1, 4});
    const Tensor mixed = frit::scaled_dot_product_attention(qkv[0], qkv[1], qkv[2], {}, 0.0, true);
    return linear(frit::reshape(frit::transpose(mixed, 1, 2), x.shape()));
  }

 private:
  Parameters::const_iterator next_;
};

}  // namespace

Model make_model(const Config& config, int64_t vocabulary) {
  const int64_t width = config.width;
  if (width % config.heads != 0) {
    throw std::runtime_error(
        fmt::format("--width {} is not a multiple of --heads {}", width, config.heads));
  }
  Model model;
  const auto add = [&](const std::string& name, const Tensor& value) {
    model.names.push_back(name);
    model.parameters.push_back(value);
  };
  const auto add_matrix = [&](const std::string& name, int64_t rows, int64_t columns) {
    add(name + ".weight", frit::normal(0, kInitialDeviation, {rows, columns}));
  };
  const auto add_linear = [&](const std::string& name, int64_t inputs, int64_t outputs) {
    add_matrix(name, outputs, inputs);
    add(name + ".bias", frit::zeros({outputs}));
  };
  const auto add_norm = [&](const std::string& name) {
    add(name + ".weight", frit::ones({width}));
    add(name + ".bias", frit::zeros({width}));
  };
  add_matrix("tokens", vocabulary, width);
  add_matrix("positions", config.context, width);
  for (int64_t layer = 0; layer < config.layers; ++layer) {
    const std::string block = fmt::format("blocks.{}.", layer);
    add_norm(block + "attention_norm");
    add_linear(block + "qkv", width, 3 * width);
    add_linear(block + "projection", width, width);
    add_norm(block + "mlp_norm");
    add_linear(block + "up", width, kHiddenPerWidth * width);
    add_linear(block + "down", kHiddenPerWidth * width, width);
  }
  add_norm("norm");
  add_linear("head", width, vocabulary);
  return model;
}

Tensor predict(const Config& config, const Parameters& parameters, const Tensor& tokens) {
  Layers layers(parameters);
  Tensor x = frit::embedding(tokens, layers.take());
  x += layers.take();
  for (int64_t layer = 0; layer < config.layers; ++layer) {
    x += layers.attention(layers.norm(x), config.heads);
    x += layers.linear(frit::gelu(layers.linear(layers.norm(x))));
  }
  return layers.linear(layers.norm(x));
}

Tensor loss_on(const Config& config, const Parameters& parameters, const Tensor& batch) {
  const Tensor scores = predict(config, parameters, frit::narrow(batch, 1, 0, config.context));
  const Tensor targets = frit::narrow(batch, 1, 1, config.context);
  return frit::cross_entropy(frit::flatten(scores, 0, 1), frit::flatten(targets));
}

std::vector<int32_t> sample(const Config& config, const Parameters& parameters, int32_t first,
                            int64_t count) {
  // Attention is causal, so what fills the window after `last` does not matter.
  const auto draw = frit::compile([&](const Tensor& window, const Tensor& last) {
    return frit::categorical(frit::take(predict(config, parameters, window)[0], last, 0));
  });
  std::vector<int32_t> tokens{first};
  while (std::ssize(tokens) <= count) {
    const int64_t seen = std::min(std::ssize(tokens), config.context);
    std::vector<int32_t> window(tokens.end() - seen, tokens.end());
    window.resize(config.context);
    const Tensor next = draw(frit::tensor(window, {1, config.context}), frit::tensor(seen - 1));
    tokens.push_back(static_cast<int32_t>(next.item<int64_t>()));
  }
  return {tokens.begin() + 1, tokens.end()};
}

}  // namespace train
