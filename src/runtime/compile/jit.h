#pragma once

#include <memory>

#include "codegen/ir/ir.h"
#include "graph/ir/node.h"
#include "schedule/target.h"

namespace frit::runtime {

namespace cuda {
class Kernel;
}
namespace report {
struct Tally;
}
struct SymbolicWork;

/// A kernel's machine code in this process. It is unmapped when the last copy goes.
struct MachineCode {
  codegen::KernelFunction function = nullptr;
  size_t bytes = 0;
  std::shared_ptr<void> mapping;
  /// For a GPU, in place of the function and the mapping.
  std::shared_ptr<cuda::Kernel> on_gpu = nullptr;
  /// Where FRIT_DEBUG=report counts the runs of one launch of it.
  std::shared_ptr<report::Tally> tally = nullptr;
  /// Of the costliest op in that launch that has one.
  graph::OriginRef origin = nullptr;
  std::shared_ptr<const SymbolicWork> work = nullptr;
};

/// Compiles a kernel, or reads it from the disk cache, and links it with LLVM ORC. Threads may call
/// this at the same time.
MachineCode load_kernel(const codegen::Kernel& kernel, const schedule::Target& target);

}  // namespace frit::runtime
