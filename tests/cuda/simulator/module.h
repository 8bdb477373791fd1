#pragma once

#include <memory>
#include <string>

#include "grid.h"
#include "machine.h"
#include "source.h"

namespace frit::simulator {

/// One kernel, loaded into one context.
struct Module {
  Device* device = nullptr;
  std::shared_ptr<const std::string> source;
  Signature signature;
  /// The limit until the kernel opts into more.
  size_t most_shared_bytes = 48 << 10;
  /// Counts up, so that each launch takes its threads in another order than the last.
  uint64_t seed = 0;
};

/// A simulated cubin is its architecture and its source, as text.
std::string cubin_of(int capability, const std::string& source);
/// So is simulated PTX, which any later architecture loads too.
std::string ptx_of(int capability, const std::string& source);
/// Loads either into the current context.
Module load_module(const char* image);

/// Checks the limits of a launch, and queues it. `grid` has only its sizes set.
void launch(Module& module, Grid grid, void** parameters, Stream& stream);

}  // namespace frit::simulator
