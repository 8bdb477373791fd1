#pragma once

#include "codegen/ir/ir.h"

namespace frit::codegen::gpu {

/// Every member writes its tile to scratch and ends with a barrier. But later members often take
/// the values from registers, so this drops the stores that nothing loads, and then the barriers
/// that no longer stand between a store and another access of the same memory. Returns whether any
/// scratch is still in use.
///
///   e = exp(x);  tile[i] = e;  barrier;  y[i] = e / s    ->    e = exp(x);  y[i] = e / s
bool trim_sharing(Kernel& kernel);

}  // namespace frit::codegen::gpu
