#include "sampler.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <stdexcept>
#include <vector>

namespace chat {

int64_t Sampler::choose(std::span<const float> logits) {
  if (!std::ranges::all_of(logits, [](float logit) { return std::isfinite(logit); })) {
    throw std::runtime_error("the model's output is not finite. Its file may be damaged.");
  }
  const auto best = std::ranges::max_element(logits);
  if (settings_.temperature == 0) {
    return best - logits.begin();
  }
  std::vector<float> weights(logits.size());
  std::ranges::transform(logits, weights.begin(), [&](float logit) {
    return std::exp(static_cast<float>((logit - *best) / settings_.temperature));
  });
  const double total = std::accumulate(weights.begin(), weights.end(), 0.0);

  // Tokens this light cannot fill what top_p leaves out, so only the few others need sorting.
  const double negligible = (1 - settings_.top_p) * total / weights.size();
  std::vector<int64_t> tokens;
  for (int64_t token = 0; token < std::ssize(weights); ++token) {
    if (weights[token] >= negligible) {
      tokens.push_back(token);
    }
  }
  if (settings_.top_p < 1) {
    std::ranges::stable_sort(tokens, std::greater(), [&](int64_t token) { return weights[token]; });
  }
  std::vector<double> sums = {weights[tokens.front()]};
  while (sums.size() < tokens.size() && sums.back() < settings_.top_p * total) {
    sums.push_back(sums.back() + weights[tokens[sums.size()]]);
  }
  const double drawn = std::uniform_real_distribution<double>(0, sums.back())(random_);
  return tokens[std::upper_bound(sums.begin(), sums.end() - 1, drawn) - sums.begin()];
}

}  // namespace chat
