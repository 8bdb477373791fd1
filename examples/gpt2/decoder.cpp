#include "decoder.h"

#include <stdexcept>
#include <string>

#include <frit/frit.h>

namespace gpt2 {
namespace {

/// Rows of attention scores then hold whole vectors.
constexpr int64_t kCapacityStep = 16;

int64_t cache_capacity(const Model& model, int64_t prompt_length, int64_t count) {
  if (prompt_length == 0) {
    throw std::runtime_error("the prompt is empty. To start a new text, give \"<|endoftext|>\".");
  }
  // The last token is returned and never read.
  const int64_t room = model.context_length() - prompt_length + 1;
  if (count > room) {
    throw std::runtime_error(
        "the prompt has " + std::to_string(prompt_length) + " tokens and the model reads at most " +
        std::to_string(model.context_length()) + ". Shorten the prompt" +
        (room > 0 ? ", or ask for at most " + std::to_string(room) + " tokens." : "."));
  }
  return (prompt_length + count + kCapacityStep - 1) / kCapacityStep * kCapacityStep;
}

}  // namespace

Decoder::Decoder(const Model& model, const std::vector<Token>& prompt, int64_t count)
    : step_([&model](State state) {
        auto& [tokens, position, cache] = state;
        const frit::Tensor logits = model.read(tokens, position, cache);
        return State(argmax(logits, -1), position + tokens.size(0), std::move(cache));
      }) {
  Cache cache = model.empty_cache(cache_capacity(model, std::ssize(prompt), count));
  state_ = {frit::tensor(prompt), frit::zeros({}, frit::DType::Int64), std::move(cache)};
}

Token Decoder::next() {
  // Moving gives up the old cache, so that the step writes into it instead of copying it.
  state_ = step_(std::move(state_));
  return std::get<0>(state_).item<Token>();
}

}  // namespace gpt2
