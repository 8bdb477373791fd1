/// Programs by the structure of their graph, so that a graph seen before skips the compiler.
///
/// A constant is compiled in at first. Once the same structure has come with another value for it,
/// it is an argument, so a learning rate costs two compiles however often it changes.
#pragma once

#include <memory>
#include <vector>

#include "runtime/capture.h"
#include "runtime/program.h"

namespace frit::runtime {

struct CachedProgram {
  Program program;
  /// The places of the constants that it takes as inputs, after the capture's own inputs.
  std::vector<int> arguments;
  /// The places and values of the others.
  std::vector<std::pair<int, graph::Bits>> compiled_in;
};

std::shared_ptr<const CachedProgram> program_for(const Capture& capture);

}  // namespace frit::runtime
