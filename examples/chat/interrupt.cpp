#include "interrupt.h"

#include <algorithm>
#include <atomic>
#include <csignal>

namespace chat {
namespace {

/// Enough for the products to run at full speed, and few enough to take seconds at most.
constexpr size_t kTokensAtOnce = 256;

std::atomic<bool> is_interrupted = false;

}  // namespace

void catch_interrupts() {
  struct sigaction action = {};
  action.sa_handler = [](int) { is_interrupted = true; };
  sigaction(SIGINT, &action, nullptr);
}

void throw_if_interrupted() {
  if (is_interrupted) {
    throw Interrupted();
  }
}

std::vector<float> feed(Model& model, std::span<const int64_t> tokens) {
  std::vector<float> logits;
  for (size_t first = 0; first < tokens.size(); first += kTokensAtOnce) {
    throw_if_interrupted();
    logits = model.read(tokens.subspan(first, std::min(kTokensAtOnce, tokens.size() - first)));
  }
  return logits;
}

}  // namespace chat
