#pragma once

#include <string>
#include <vector>

#include "grid.h"

namespace frit::simulator {

/// What a launch must know of a kernel, read from the text of its one __global__ function.
struct Signature {
  std::string name;
  int most_threads = kMostThreads;
  /// Each is 8 bytes wide: a pointer or an integer.
  std::vector<std::string> parameter_types;
};

Signature signature_of(const std::string& source);

/// Compiles the sources for the host, as they are, in one run of its compiler: starting that takes
/// as long as compiling a kernel. Each source is compiled once in a process.
void compile_together(const std::vector<std::string>& sources);

ThreadFunction compiled(const std::string& source);

}  // namespace frit::simulator
