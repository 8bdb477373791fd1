/// Ctrl-C, which is seen between calls of the model.
#pragma once

#include <cstdint>
#include <exception>
#include <span>
#include <vector>

#include "model.h"

namespace chat {

struct Interrupted : std::exception {};

/// From now on Ctrl-C does not kill the process. It fails a read that is waiting for input.
void catch_interrupts();
void throw_if_interrupted();

/// `Model::read`, a few hundred tokens at a time so that a long prompt can be interrupted.
/// Returns the logits of the token that follows.
std::vector<float> feed(Model& model, std::span<const int64_t> tokens);

}  // namespace chat
