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

// For tests that bring their own stream, and capture it.
FRIT_EXPORT_FUNCTION(create_stream, cuStreamCreate, Status, Handle*, unsigned)
FRIT_EXPORT_FUNCTION(begin_capture, cuStreamBeginCapture_v2, Status, Handle, int)
FRIT_EXPORT_FUNCTION(end_capture, cuStreamEndCapture, Status, Handle, Handle*)
FRIT_EXPORT_FUNCTION(instantiate, cuGraphInstantiateWithFlags, Status, Handle*, Handle, Address)
FRIT_EXPORT_FUNCTION(replay, cuGraphLaunch, Status, Handle, Handle)
// NOLINTEND(readability-identifier-naming)
#undef FRIT_EXPORT_FUNCTION
