#pragma once

#include "frit/tensor.h"
#include "graph/ir/node.h"

namespace frit::detail {

/// A tensor is one counted reference to a node, or null.
struct TensorAccess {
  static graph::Node* node(const Tensor& tensor) { return static_cast<graph::Node*>(tensor.node_); }

  static Tensor adopt(graph::NodeRef node) {
    Tensor tensor;
    tensor.node_ = node.release();
    return tensor;
  }
};

}  // namespace frit::detail
