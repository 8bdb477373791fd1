#pragma once

#include <string>

#include "fuzz/graphs/case.h"

namespace frit::test {

/// These run a case, and describe what is wrong with its results, if anything is.
using Check = std::string (*)(const Case& test);

std::string difference_from_reference(const Case& test);
/// The results on one thread and on several must be the same to the bit.
std::string difference_between_thread_counts(const Case& test);
/// Evaluates the case between two that a cache could take for it: one whose inputs are row-major,
/// and one with other constants.
std::string fault_between_near_twins(const Case& given);
/// Runs the case at several sizes. `compile` and a `Program` take those as symbols, and must
/// compile nothing more unless a tensor is empty. Eager evaluation is left to find the symbols
/// itself.
std::string fault_with_symbolic_sizes(const Case& given);
/// Runs the case and its gradients on a mesh, and every fourth case with symbolic sizes too.
std::string fault_on_mesh(const Case& given);
/// Fills the integer inputs with wild values. frit must stay within its memory, and may raise
/// only where the reference does, and then stores nothing. It must raise if a result is itself a
/// bad gather or a division by zero, and need not for an element that no result depends on.
std::string fault_with_wild_indices(const Case& test);

}  // namespace frit::test
