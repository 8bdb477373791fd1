/// FRIT_DEBUG's `cuda` and `ptx`.
#pragma once

#include "codegen/executable.h"
#include "runtime/support/settings.h"

namespace frit::runtime::cuda {

/// Dumps the launches of a GPU's program, but for those that were dumped before.
///
/// For a CPU's program it dumps what the GPU of FRIT_CUDA_ARCH would run. That needs no driver, and
/// NVRTC only for PTX. What cannot be made throws if FRIT_DEBUG names it, and is otherwise left out
/// with a note.
void dump_program(const graph::Graph& graph, const Options& options,
                  const codegen::Executable& executable, const schedule::Target& target);

}  // namespace frit::runtime::cuda
