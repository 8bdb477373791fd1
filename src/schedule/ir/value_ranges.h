/// The values that the integer steps of a body can take, whatever the tensors hold.
#pragma once

#include <vector>

#include "schedule/ir/pipeline.h"

namespace frit::schedule {

using Bounds = graph::Interval<double>;

/// All that an integer dtype holds.
Bounds bounds_of(DType dtype);
/// For each step. One that may wrap has the bounds of its dtype.
std::vector<Bounds> bounds_of(const Pipeline& pipeline, const Body& body);

inline double span_of(const Bounds& bounds) { return bounds.high - bounds.low; }

}  // namespace frit::schedule
