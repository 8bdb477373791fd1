/// Brings lazy nodes into memory.
#pragma once

#include <span>
#include <string>
#include <string_view>

#include "runtime/eager/capture.h"

namespace frit::runtime {

/// Realizes the nodes in one program for each device, and with them what `keep` selects. An input
/// that nothing can read afterwards may be overwritten. `reader` names the caller in errors.
///
/// After a bad index the nodes that it spoiled hold the error, and the others their values. After
/// any other error all are still pending.
void evaluate(std::span<graph::Node* const> nodes, std::string_view reader,
              Keep keep = Keep::Updates);

/// The clusters and the buffer plan of those programs. A copy to another device stands for its
/// source.
std::string explain(std::span<graph::Node* const> nodes);

}  // namespace frit::runtime
