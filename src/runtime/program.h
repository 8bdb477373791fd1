/// A graph compiled to an immutable list of launches, which threads may share.
#pragma once

#include <string>
#include <vector>

#include "codegen/executable.h"
#include "runtime/jit.h"
#include "runtime/settings.h"

namespace frit::runtime {

/// A launch, with machine code in place of its kernel.
struct Step {
  MachineCode code;
  /// Where its arguments start in `Program::bindings`.
  int first_binding = 0;
  int64_t tasks = 1;
  int workers = 1;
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

struct Program {
  std::vector<Step> steps;
  std::vector<codegen::Binding> bindings;
  std::vector<codegen::CheckDescription> checks;
  std::vector<ProgramOutput> outputs;
  int64_t arena_bytes = 0;
  int64_t arena_lower_bound = 0;
};

/// Schedules the graph and compiles its kernels. `explanation`, if given, gets what `explain`
/// gives.
Program build_program(const graph::Graph& graph, const Options& options,
                      std::string* explanation = nullptr);

/// The clusters and the buffer plan that `build_program` would choose.
std::string explain(const graph::Graph& graph, const Options& options);

}  // namespace frit::runtime
