#pragma once

#include <cstdint>
#include <random>
#include <span>

namespace chat {

struct Sampling {
  /// Zero takes the likeliest token.
  double temperature = 0.7;
  /// Only the likeliest tokens that together have this probability are drawn.
  double top_p = 0.9;
  uint64_t seed = std::random_device()();
};

class Sampler {
 public:
  explicit Sampler(const Sampling& settings) : settings_(settings), random_(settings.seed) {}

  /// Throws if a logit is not finite.
  int64_t choose(std::span<const float> logits);

 private:
  Sampling settings_;
  std::mt19937_64 random_;
};

}  // namespace chat
