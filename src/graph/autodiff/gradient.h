/// The gradient of each primitive, in other primitives, so that it has a gradient too. Ties, NaN
/// and zeros get what PyTorch gives them.
///
///   y = a * b, with a of [3] and b of [2, 3]   ->   da = sum(dy * b, 0);  db = dy * a
#pragma once

#include "graph/autodiff/tape.h"
#include "graph/ir/build.h"

namespace frit::graph {

/// The gradient of one operand of a primitive, in a shape that the operand broadcasts to, or null
/// for zero. Throws if the primitive has none.
NodeRef gradient_of(const TapeEntry& entry, size_t operand, const NodeRef& cotangent);

/// Undoes a broadcast of x, by summing, and takes the dtype and the device of x.
NodeRef fit_gradient(const NodeRef& gradient, const Primitive& x);

/// The transpose of `window`: lays each window where it belongs on `axis`, and adds what overlaps.
/// The last axis runs within a window, and is dropped. `edges` extends what the windows cover.
NodeRef overlap_add(const NodeRef& windows, int axis, int64_t stride, int64_t dilation,
                    const Padding& edges);

}  // namespace frit::graph
