/// Runs a program in parts, between which its caller allocates outputs and frees inputs.
#pragma once

#include <functional>
#include <span>

#include "frit/program.h"
#include "runtime/compile/program.h"

namespace frit::runtime {

/// Takes some launches, and the addresses of the outputs, which are null until their first use.
using RunPart =
    std::function<void(std::span<const Launch> launches, std::span<void* const> outputs)>;

/// A part ends before its new outputs come to more than a megabyte or so, unless `is_one_part`.
void run_in_parts(const Program& program, size_t inputs, Lender& lender, bool is_one_part,
                  const RunPart& run_part);

}  // namespace frit::runtime
