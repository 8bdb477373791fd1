#pragma once

#include <llvm/ADT/StringMap.h>

namespace frit::codegen::cpu {

/// Whether this process may use each extension, by LLVM's name for it. This overrides what the name
/// of the CPU implies, since a kernel or a hypervisor may hide some of what the core has.
llvm::StringMap<bool> host_features();

}  // namespace frit::codegen::cpu
