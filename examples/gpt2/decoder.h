#pragma once

#include <functional>
#include <tuple>
#include <vector>

#include <frit/compile.h>

#include "model.h"
#include "vocabulary.h"

namespace gpt2 {

/// Greedy decoding. The cache has a fixed size and the position is a tensor, so every step has the
/// same shapes: one program is compiled for the prompt, and one for all later tokens.
class Decoder {
 public:
  /// Has room for `count` calls of `next`. The model must outlive it.
  Decoder(const Model& model, const std::vector<Token>& prompt, int64_t count);

  /// The likeliest token after the prompt and the tokens returned so far.
  Token next();

 private:
  /// The tokens that the model has yet to read, the position of the first, and the cache.
  using State = std::tuple<frit::Tensor, frit::Tensor, Cache>;

  frit::Compiled<std::function<State(State)>> step_;
  State state_;
};

}  // namespace gpt2
