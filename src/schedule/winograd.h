#pragma once

#include "graph/graph.h"

namespace frit::schedule {

/// Restates a float32 contraction over 3 by 3 sliding windows, where it is large enough to gain, as
/// Winograd's F(2x2, 3x3): 16 products in place of 36 for each 2 by 2 results. Its factors are 1
/// and 1/2, so it rounds about as well, and each result still depends on its own window alone. But
/// an infinity in a window may give NaN. Along one axis:
///
///   v = (d0 - d2,  d1 + d2,             d2 - d1,             d3 - d1)
///   u = (g0,       (g0 + g1 + g2) / 2,  (g0 - g1 + g2) / 2,  g2)
///   m = sum over the channels of u * v;    y = (m0 + m1 + m2,  m3 + m1 - m2)
graph::Graph use_winograd(const graph::Graph& graph);

}  // namespace frit::schedule
