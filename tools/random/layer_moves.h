/// Moves as large as a layer of a model, which the scheduler has whole passes for.
#pragma once

#include "random/draft.h"

namespace frit::test {

/// Masked scores, a softmax in one of several spellings, and a product with its weights.
graph::NodeRef attention(Draft& draft, const graph::NodeRef& x);

/// The gradient of x in some value that it is computed from, or x if there is none.
graph::NodeRef backward(Draft& draft, const graph::NodeRef& x);

}  // namespace frit::test
