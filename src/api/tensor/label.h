#pragma once

#include "graph/ir/node.h"

namespace frit::api {

/// That of the innermost `Label` that lives on this thread, or null.
graph::OriginRef current_origin();

}  // namespace frit::api
