#pragma once

#include "codegen/executable.h"

namespace frit::runtime {

/// A symbolic arena keeps its pieces in the order that suits typical sizes. Where that wastes much
/// at the sizes that the executable has now been given, this places them anew.
void tighten_arena(codegen::Executable& executable);

}  // namespace frit::runtime
