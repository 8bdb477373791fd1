/// Declares the functions that the runtime looks up, with the types that it calls them by.
#pragma once

#include "runtime/cuda/abi.h"

using namespace frit::runtime::cuda::abi;

// NOLINTNEXTLINE(bugprone-macro-parentheses): it declares the name
#define FRIT_EXPORT_FUNCTION(name, symbol, Result, ...) \
  extern "C" [[gnu::visibility("default")]] Result symbol(__VA_ARGS__);
// NOLINTBEGIN(readability-identifier-naming): the names are NVIDIA's
FRIT_CUDA_DRIVER_FUNCTIONS(FRIT_EXPORT_FUNCTION)
FRIT_NVRTC_FUNCTIONS(FRIT_EXPORT_FUNCTION)
FRIT_CUBLASLT_FUNCTIONS(FRIT_EXPORT_FUNCTION)
FRIT_NCCL_FUNCTIONS(FRIT_EXPORT_FUNCTION)
// NOLINTEND(readability-identifier-naming)
#undef FRIT_EXPORT_FUNCTION
