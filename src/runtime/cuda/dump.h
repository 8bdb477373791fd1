/// FRIT_DEBUG's `cuda` and `ptx`.
#pragma once

#include "codegen/executable.h"
#include "runtime/support/settings.h"

namespace frit::runtime::cuda {

/// Dumps the launches of a GPU's program, but for those that were dumped before.
void dump_launches(const codegen::Executable& executable, const schedule::Target& target);

/// Dumps what the GPU of FRIT_CUDA_ARCH would run for a graph that the CPU runs. It needs no
/// driver, and NVRTC only for PTX. What cannot be made throws if FRIT_DEBUG names it, and is
/// otherwise left out with a note.
void dump_as_if_on_gpu(const graph::Graph& graph, const Options& options);

}  // namespace frit::runtime::cuda
