/// A graph compiled to an immutable list of launches, which threads may share.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "codegen/executable.h"
#include "runtime/compile/jit.h"
#include "runtime/support/settings.h"

namespace frit::runtime {

/// A `codegen::Launch`, with machine code in place of its kernel.
struct Launch {
  MachineCode code;
  /// Where its arguments start in `Program::bindings`.
  int first_binding = 0;
  int binding_count = 0;
  int64_t tasks = 1;
  /// On a GPU, blocks of `threads` threads.
  int workers = 1;
  int threads = 1;
  /// What a GPU's library runs, in place of `code`.
  std::shared_ptr<const schedule::MatrixProduct> product = nullptr;
  schedule::Scratch scratch = {};
  std::string name = {};
  double bytes = 0;
  double flops = 0;
};

struct ProgramOutput {
  DType dtype = DType::Float32;
  Shape shape;
  /// The donated input whose memory it must be given, or kAbsent.
  int donor = schedule::kAbsent;
};

namespace cuda {
class Replays;
}
class Folding;
class MeshProgram;
class SymbolicProgram;

struct Program {
  Device device;
  std::vector<Launch> launches;
  std::vector<codegen::Binding> bindings;
  std::vector<codegen::CheckDescription> checks;
  std::vector<ProgramOutput> outputs;
  /// What the bindings of sizes point at.
  std::vector<int64_t> sizes;
  int64_t arena_bytes = 0;
  int64_t arena_lower_bound = 0;
  std::vector<codegen::SlotBytes> slots = {};
  std::shared_ptr<const Folding> folding = nullptr;
  /// On a GPU. The programs for all values of some symbols share it.
  std::shared_ptr<cuda::Replays> replays = nullptr;
  /// For a graph with size symbols only this and the device are set, and a SizedProgram is what
  /// runs.
  std::shared_ptr<const SymbolicProgram> symbolic = nullptr;
  /// On a mesh, this stands for the launches, and `sizes` are the values of the graph's symbols.
  std::shared_ptr<const MeshProgram> mesh = nullptr;
  /// On a mesh of ranks, what they compare (mesh/plan.h).
  std::string statement = {};
};

/// What a program is assembled from. Its Dims may be symbolic, and its kernels are only names.
struct Parts {
  Device device;
  codegen::Executable executable;
  std::vector<MachineCode> code;
  std::vector<ProgramOutput> outputs;
  std::shared_ptr<const Folding> folding = nullptr;
  std::shared_ptr<const MeshProgram> mesh = nullptr;
  std::shared_ptr<cuda::Replays> replays = nullptr;
};

/// Called now and then during a build, with no lock held. What it throws abandons the build.
using Interrupt = std::function<void()>;

/// The two halves of `build_program`, between which symbols get their values.
Parts compile_parts(const graph::Graph& graph, const Options& options, std::string* explanation,
                    const Interrupt& interrupt);
Program assemble(Parts parts);

/// Schedules the graph and compiles its kernels. `explanation`, if given, gets what `explain`
/// gives.
Program build_program(const graph::Graph& graph, const Options& options,
                      std::string* explanation = nullptr, const Interrupt& interrupt = {});

/// The clusters and the buffer plan that `build_program` would choose.
std::string explain(const graph::Graph& graph, const Options& options);

}  // namespace frit::runtime
