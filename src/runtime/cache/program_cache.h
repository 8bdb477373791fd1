/// Programs by the structure of their graph, so that a graph seen before skips the compiler.
///
/// A constant is compiled in at first. Once the same structure has come with another value for it,
/// it is an argument, so a learning rate costs two compiles however often it changes.
#pragma once

#include <memory>
#include <memory_resource>
#include <vector>

#include "runtime/cache/cached_program.h"

namespace frit::runtime {

/// The program for the capture. If it has symbols (automatic_dynamic.h), `sizes` gets their values.
std::shared_ptr<const CachedProgram> program_for(const Capture& capture,
                                                 std::pmr::vector<int64_t>& sizes);

void forget_programs();

}  // namespace frit::runtime
