/// Llama, Qwen2 and Qwen3, with a cache of keys and values.
#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include "checkpoint.h"

namespace chat {

class Model {
 public:
  /// The cache has room for so many tokens.
  Model(Checkpoint checkpoint, int64_t capacity);
  ~Model();

  int64_t vocabulary_size() const;
  int64_t capacity() const;
  /// How many tokens are in the cache.
  int64_t length() const;
  /// Forgets all but the first so many.
  void rewind(int64_t length);

  /// Adds tokens to the cache, which must have room for them. Returns the logits of the token that
  /// follows each of the last `scored`, one row after another.
  std::vector<float> read(std::span<const int64_t> tokens, int64_t scored = 1);

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace chat
