#include "decoder.h"

#include <stdexcept>
#include <string>

#include <frit/frit.h>

namespace gpt2 {
namespace {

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
  return prompt_length + count;
}

}  // namespace

Decoder::Decoder(const Model& model, const std::vector<Token>& prompt, int64_t count)
    : model_(model),
      cache_(model.empty_cache(cache_capacity(model, std::ssize(prompt), count))),
      unread_(frit::tensor(prompt)) {}

Token Decoder::next() {
  const int64_t count = unread_.size(0);
  unread_ = argmax(model_.read(unread_, position_, cache_), -1);
  position_ += count;
  // This evaluates the updates of the cache too, in place, since nothing else holds the old one.
  return unread_.item<Token>();
}

}  // namespace gpt2
