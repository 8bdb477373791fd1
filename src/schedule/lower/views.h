/// Inside a kernel a view is only a rewrite of coordinates.
#pragma once

#include <vector>

#include "graph/ir/graph.h"
#include "schedule/ir/index.h"

namespace frit::schedule {

using Coordinates = std::vector<Index>;

/// Where an operand is read. The view takes its element from there if no condition is negative.
struct Source {
  Coordinates coordinates;
  std::vector<Index> conditions = {};
  /// False if that can never be.
  bool reachable = true;
};

/// Where a broadcast operand of the given shape is read.
Coordinates broadcast_coordinates(const Coordinates& coordinates, const Shape& shape);
/// The coordinates of a row-major position.
Coordinates unflatten(const Index& position, const Shape& shape);

/// Where `view` at `coordinates` reads its first operand, of shape `from`. `start` is a Slice's
/// start, or for a Concat where the part `from` begins.
Source view_source(const graph::Primitive& view, const Shape& from, const Coordinates& coordinates,
                   const Index& start);

}  // namespace frit::schedule
