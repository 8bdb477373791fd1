/// The replay of a CUDA graph has no caller to throw to. So there a failed check is an assertion on
/// the GPU, as it is in eager PyTorch, and the next call of CUDA reports it.
#pragma once

#include "runtime/cuda/context.h"

namespace frit::runtime::cuda {

/// The kernel for `assert_checks`, which is compiled and loaded once. The context is current.
abi::Handle assertion_kernel(const Context& context);

/// Queues a kernel that stops the GPU if any of `count` CheckReports says that it has failed.
void assert_checks(abi::Handle kernel, abi::Address reports, int64_t count, abi::Handle stream);

}  // namespace frit::runtime::cuda
