/// Automatic dynamic shapes.
///
/// Graphs with one shape-erased key are a family. The first two of a family are compiled as they
/// are. The third is compiled with symbols for the sizes that have varied, and that program then
/// serves every graph whose sizes fit its pattern. One that does not fit widens the pattern.
#pragma once

#include <memory>
#include <memory_resource>
#include <vector>

#include "runtime/cache/cached_program.h"

namespace frit::runtime {

/// The program of the capture's family, with the values of its symbols in `sizes`. Null while the
/// family is too small to have one.
std::shared_ptr<const CachedProgram> dynamic_program_for(const Capture& capture,
                                                         const Options& options,
                                                         std::pmr::vector<int64_t>& sizes);

void forget_families();

}  // namespace frit::runtime
