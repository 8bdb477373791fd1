/// Moves as large as a layer of a model, which the scheduler has whole passes for.
#pragma once

#include "fuzz/graphs/draft.h"

namespace frit::test {

/// A product or a convolution of narrow operands, with zero points or block scales.
graph::NodeRef narrow_product(Draft& draft, const graph::NodeRef& x);

/// Masked scores, a softmax in one of several spellings, and a product with its weights.
graph::NodeRef attention(Draft& draft, const graph::NodeRef& x);

/// With enough channels and positions for a fast algorithm to pay, or x if there is no room.
graph::NodeRef deep_convolution(Draft& draft, const graph::NodeRef& x);

/// Two in a row, so that a tile of the second needs a larger one of the first.
graph::NodeRef strided_convolutions(Draft& draft, const graph::NodeRef& x);

/// The gradient of x in some value that it is computed from, or x if there is none.
graph::NodeRef backward(Draft& draft, const graph::NodeRef& x);

}  // namespace frit::test
