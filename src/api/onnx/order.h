/// Puts nodes after those that they read.
#pragma once

#include <string_view>

#include "api/onnx/graph.h"

namespace frit::api::onnx {

/// A block is what one node of the file has become, and stays in one piece. The file's order is
/// kept where it is right. A cycle throws, and `context` begins the message.
std::vector<Node> in_order(std::vector<std::vector<Node>> blocks, std::string_view context);

}  // namespace frit::api::onnx
