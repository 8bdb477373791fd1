/// What the runtime needs to run a graph: kernels in order, and where each finds its memory.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "codegen/ir.h"
#include "schedule/schedule.h"

namespace frit::codegen {

/// One pointer that a kernel is given.
struct Binding {
  /// For Check it points at a CheckReport, which is zero before the run.
  enum class Space : uint8_t { Input, Output, Arena, Check };
  Space space = Space::Arena;
  /// Which input, output or check.
  int index = 0;
  /// From the first element, or from the start of the arena.
  int64_t byte_offset = 0;
};

/// A kernel that meets a bad index fills this in, and goes on with the nearest valid one.
struct CheckReport {
  int64_t failed = 0;
  int64_t index = 0;
};

struct Launch {
  Kernel kernel;
  std::vector<Binding> arguments;
  /// Independent of each other, and of about equal cost. Neighbours touch neighbouring memory.
  int64_t tasks = 1;
  /// At most this many threads may run it at once, and 1 means that more would not pay.
  int workers = 1;
  schedule::Scratch scratch;
  double bytes = 0;
  double flops = 0;
};

struct CheckDescription {
  /// The error reads "<op>: index <value> <complaint>".
  std::string op;
  std::string complaint;
  /// The outputs whose values a failure spoils.
  std::vector<int> outputs;
};

struct Executable {
  /// Each starts once the one before has ended.
  std::vector<Launch> launches;
  std::vector<CheckDescription> checks;
  /// For each output, the donated input whose memory it must be given, or kAbsent.
  std::vector<int> donors;
  int64_t arena_bytes = 0;
  int64_t arena_lower_bound = 0;
};

Executable generate(const schedule::Schedule& schedule);

}  // namespace frit::codegen
