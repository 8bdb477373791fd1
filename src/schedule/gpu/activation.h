#pragma once

#include <optional>

#include "schedule/ir/loop_nest.h"

namespace frit::schedule::gpu {

/// The activation that a Map applies to the value `product`, if it does nothing else. It goes by
/// what the steps compute, so these are all the tanh GELU, with their factors in any order:
///
///   x / (1 + exp(-2u))      x * sigmoid(2u)      0.5 * x * (1 + tanh(u))
///
/// ReLU is not among them, since cuBLASLt does not promise that its own keeps a NaN.
std::optional<Activation> as_activation(const LoopNest& map, int product);

}  // namespace frit::schedule::gpu
