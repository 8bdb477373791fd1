#pragma once

#include "codegen/ir/ir.h"

namespace frit::codegen::gpu {

/// Every member writes its tile to scratch and ends with a barrier. But later members often take
/// the values from registers, so this drops the stores that nothing loads, and then the barriers
/// that no longer stand between a store and another access of the same memory. A carried tile
/// of which each thread reads only what it has computed becomes variables. Returns the greatest
/// offset of the scratch buffers that are still in use, or -1.
///
///   e = exp(x);  tile[i] = e;  barrier;  y[i] = e / s    ->    e = exp(x);  y[i] = e / s
int64_t trim_sharing(Kernel& kernel);

}  // namespace frit::codegen::gpu
