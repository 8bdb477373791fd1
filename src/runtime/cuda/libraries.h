/// Loads the CUDA libraries when they are first needed. Each function throws an error that names
/// its library if that is missing, and none is ever unloaded.
#pragma once

#include "runtime/cuda/abi.h"

namespace frit::runtime::cuda {

const abi::Driver& driver();
const abi::Nvrtc& nvrtc();
const abi::BlasLt& blas();
const abi::Nccl& nccl();

}  // namespace frit::runtime::cuda
