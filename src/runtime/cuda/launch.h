#pragma once

#include <functional>
#include <span>
#include <vector>

#include "frit/program.h"
#include "runtime/compile/program.h"

namespace frit::runtime::cuda {

/// Queues the launches of a GPU's program on the stream. It waits for them only to fill in
/// `reports`, if there are any, or to time them. Kernels are loaded and memory is allocated before
/// the first launch is queued.
///
/// On a stream that is being captured, or if the program reduces overhead, it never waits, and
/// leaves `reports` as they are (assertion.h).
void queue_launches(const Program& program, std::span<void* const> inputs,
                    std::span<void* const> outputs, std::span<codegen::CheckReport> reports,
                    const RunOptions& options);

/// The nanoseconds that the stream spends on what each of `count` calls queues. It waits for them.
std::vector<double> time_each(size_t count, void* stream, const std::function<void(size_t)>& queue);

}  // namespace frit::runtime::cuda
