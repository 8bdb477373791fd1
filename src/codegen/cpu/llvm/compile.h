/// Kernel IR to machine code, through LLVM. Nothing here needs the host to run the target.
#pragma once

#include <string>

#include "codegen/ir/ir.h"
#include "schedule/target.h"

namespace frit::codegen::cpu {

/// The helper behind Code::SortKeys: runtime/exec/sorting.h.
inline constexpr const char* kSortSymbol = "frit_sort_keys";

/// Describes a CPU by its LLVM name ("x86-64-v2", "znver3", "neoverse-n1"), or the host for "".
schedule::Target describe_target(const std::string& name);
/// Whether the host has every instruction that code for the target may use.
bool host_can_run(const schedule::Target& target);

enum class Format : uint8_t { LlvmIr, Assembly, Object };

/// Defines one KernelFunction named `symbol`. Threads may call this at the same time.
std::string compile(const Kernel& kernel, const std::string& symbol, const schedule::Target& target,
                    Format format);

}  // namespace frit::codegen::cpu
