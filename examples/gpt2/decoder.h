#pragma once

#include <vector>

#include <frit/tensor.h>

#include "model.h"
#include "text/vocabulary.h"

namespace gpt2 {

using text::Token;

/// Greedy decoding. Each step attends over one more key than the last. frit compiles the first few
/// for their own lengths, and then one program that takes the length as an argument.
class Decoder {
 public:
  /// Has room for `count` calls of `next`. The model must outlive it.
  Decoder(const Model& model, const std::vector<Token>& prompt, int64_t count);

  /// The likeliest token after the prompt and the tokens returned so far.
  Token next();

 private:
  const Model& model_;
  Cache cache_;
  /// The tokens that the model has yet to read, and the position of the first.
  frit::Tensor unread_;
  int64_t position_ = 0;
};

}  // namespace gpt2
