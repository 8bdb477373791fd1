/// Bounds the memory that results which nobody has read yet keep alive.
///
///   for (...) { right += sum(argmax(logits, 1) == y); }
///
/// Each `logits` would live until `right` is read. So the pending nodes that read much memory are
/// listed, and whenever much more has been allocated, those that alone keep far more than their own
/// size alive are evaluated. Memory that something else holds, such as a weight, does not count.
#pragma once

#include "graph/ir/node.h"

namespace frit::runtime {

inline bool belongs_in_backlog(const graph::Node& node) {
  return node.largest_input_bytes() >= graph::kNotableBytes && !node.is_traced();
}

/// Lists a node that is not shared yet. It may first evaluate earlier ones, whose errors are left
/// for their readers.
void add_to_backlog(graph::Node& node);

}  // namespace frit::runtime
